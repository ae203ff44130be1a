//! Pooling, a tap at a time over a tile of positions.

use super::evaluator::Evaluator;
use super::frame::{Contents, Frame, Spare, widest};
use super::grid::{Grid, tile_size};
use super::space::{Axis, AxisList, Tile};
use super::unfold::{Unfold, position_stride};
use super::walk::{FurtherAxes, Walk};
use crate::Result;
use crate::descriptor::{Descriptor, Pooling};
use crate::dispatch::with_type;
use crate::expression::Instruction;
use crate::kernel::loops::{self, Block, Lane, Loops, Real, WIDEN};
use crate::kernel::{Needs, Problem};
use crate::number::Number;
use bytemuck::{CheckedBitPattern, NoUninit};
use core::{ops::Range, slice};

/// The space is the positions, the channels and the batch; those are the axes' names too.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub struct Pool {
    frame: Frame,
    grid: Grid,
    unfold: Unfold,
    pooling: Pooling,
    padding: [u8; 7],
}

impl Pool {
    unsafe fn combine<L: Loops, T: Number>(
        &self,
        evaluator: &Evaluator<'_, L>,
        tile: &Tile,
    ) -> Result<()> {
        let [totals, work, staging] =
            [Spare::Totals, Spare::Work, Spare::Staging].map(|spare| evaluator.spare(spare));
        let (dtype, input, [columns, rows]) =
            (self.frame.dtype(0), evaluator.block(0, tile), tile.size);
        let identity: T = loops::identity(self.pooling.reduction());
        let (padding, raw) = (
            identity.to_scalar().to_bytes(dtype),
            if dtype.is_narrow_float() {
                staging
            } else {
                work
            },
        );
        let combine = Instruction::apply(0, self.pooling.reduction().op(), [0; 3], [T::DTYPE; 2]);
        // SAFETY: each spare holds a tile, and the channels lie in the input.
        unsafe {
            slice::from_raw_parts_mut(totals.cast::<T>(), tile.elements()).fill(identity);
            for tap in 0..self.unfold.taps() {
                for row in 0..rows {
                    let (channel, target) = (
                        input.from([0, row], dtype.size()).address,
                        raw.add(row * columns * dtype.size()),
                    );
                    self.unfold.read::<L>(
                        dtype.size(),
                        channel,
                        tap,
                        tile.corner[0]..tile.corner[0] + columns,
                        padding.as_ptr(),
                        target,
                    );
                }
                if raw != work {
                    loops::change_width::<L, WIDEN>(dtype, raw, work, tile.elements());
                }
                loops::apply::<L>(
                    &combine,
                    &[totals, work, work].map(|lane| Lane::at(lane)),
                    totals,
                    tile.elements(),
                    totals,
                )?;
            }
        }
        Ok(())
    }

    unsafe fn divide<T: Real>(&self, totals: *mut T, tile: &Tile) {
        for column in 0..tile.size[0] {
            let count = if self.pooling == Pooling::Average {
                self.unfold.coverage(tile.corner[0] + column)
            } else {
                self.unfold.taps()
            };
            for total in
                (0..tile.size[1]).map(|row| totals.wrapping_add(row * tile.size[0] + column))
            {
                // SAFETY: the totals are a tile.
                unsafe { *total = *total / T::of(count as f64) };
            }
        }
    }
}

impl Walk for Pool {
    const PATH: &'static str = "tensorplan_core::kernel::tile::Pool<Loops>";

    fn plan<L: Loops>(problem: &Problem<'_>) -> Option<(Self, AxisList)> {
        let Descriptor::Pool(pool) = problem.descriptor else {
            return None;
        };
        let output = problem.layouts[problem.layouts.len() - 1].shape();
        let unfold = Unfold::new(&pool.windows, problem.layouts[0], output)?;
        let sizes = [unfold.positions(), output[1], output[0]];
        let frame = Frame::new::<L>(
            problem,
            3,
            tile_size::<L>([sizes[0], sizes[1]], L::TILE_BYTES / widest(problem)),
            1,
        );
        let axes = sizes
            .into_iter()
            .enumerate()
            .map(|(name, size)| Axis::new(name, size))
            .collect();
        Some((
            Self {
                frame,
                grid: Grid::new(sizes.into_iter(), frame.tile()),
                unfold,
                pooling: pool.pooling,
                padding: [0; 7],
            },
            axes,
        ))
    }

    fn stride(&self, problem: &Problem<'_>, operand: usize, axis: usize) -> isize {
        let layout = problem.layouts[operand];
        [
            if operand == 0 {
                0
            } else {
                position_stride(layout)
            },
            layout.strides()[1],
            layout.strides()[0],
        ][axis]
    }

    fn frame(&self) -> &Frame {
        &self.frame
    }

    fn needs<L: Loops>(&self) -> Needs {
        let [columns, rows] = self.frame.tile();
        Needs {
            extent: self.grid.extent(),
            cost: self
                .grid
                .extent()
                .saturating_mul(columns * rows)
                .saturating_mul(self.unfold.taps()),
            ..Needs::default()
        }
    }

    fn is_sound<L: Loops>(&self, contents: &Contents<'_>) -> bool {
        let (frame, dtype) = (&self.frame, self.frame.dtype(0));
        frame.gives(contents, 1, dtype.computed())
            && self.grid.matches(&contents.space, frame.tile())
            && self.unfold.is_sound()
            && self.unfold.positions() == contents.space.size(0)
    }

    fn further_axes(&self, operand: usize) -> Option<FurtherAxes> {
        Some(if operand == 0 {
            self.unfold.input_axes()
        } else {
            FurtherAxes::new()
        })
    }

    unsafe fn run<L: Loops>(
        &self,
        evaluator: &Evaluator<'_, L>,
        range: Range<usize>,
    ) -> Result<()> {
        let (dtype, totals) = (
            self.frame.dtype(0).computed(),
            evaluator.spare(Spare::Totals),
        );
        for tile in self.grid.tiles(&evaluator.space, self.frame.tile(), range) {
            // SAFETY: the tile lies in the space.
            unsafe {
                with_type!(L, ordered dtype, T => self.combine::<L, T>(evaluator, &tile)?);
                if self.pooling != Pooling::Max {
                    with_type!(L, real dtype, T => self.divide::<T>(totals.cast(), &tile));
                }
                evaluator.after(&tile, Some(Block::rows(totals, tile.size[0])))?;
            }
        }
        Ok(())
    }
}
