//! Depthwise convolution and pooling with channels last, so that vectors run across channels.

use super::bands::Bands;
use crate::descriptor::{Descriptor, Pooling};
use crate::kernel::loops::{self, Block, Combination, Loops, MAX_LANES};
use crate::kernel::tile::conv::weight_stride;
use crate::kernel::tile::evaluator::Evaluator;
use crate::kernel::tile::frame::{Contents, Frame};
use crate::kernel::tile::grid::result_tile;
use crate::kernel::tile::packing::{Constant, convert};
use crate::kernel::tile::space::{Axis, AxisList, Tile};
use crate::kernel::tile::unfold::position_stride;
use crate::kernel::tile::walk::{FurtherAxes, Walk};
use crate::kernel::{Needs, Problem, Repacked};
use crate::{DType, Result};
use bytemuck::{CheckedBitPattern, NoUninit};
use core::{ops::Range, slice};

/// The space is the channels, the positions and the batch; those are the axes' names too.
/// A unit of work is a band.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub struct Sweep {
    frame: Frame,
    bands: Bands,
    batch: u64,
    has_weights: bool,
    pooling: Pooling,
    padding: [u8; 6],
}

impl Sweep {
    fn weight_pitch(&self) -> usize {
        self.bands.channels().next_multiple_of(MAX_LANES)
    }

    /// What the sum at each position of a band is divided by.
    fn write_divisors(&self, band: &Tile, divisors: &mut [f32]) {
        if self.pooling == Pooling::PaddedAverage {
            return divisors.fill(self.bands.taps() as f32);
        }
        let ([columns, rows], width) = (self.bands.axes(), self.bands.output()[0]);
        for (row, divisors) in (band.corner[1] / width..).zip(divisors.chunks_exact_mut(width)) {
            let height = rows.coverage(row);
            divisors
                .iter_mut()
                .enumerate()
                .for_each(|(column, divisor)| {
                    *divisor = (height * columns.coverage(column)) as f32
                });
        }
    }
}

impl Walk for Sweep {
    const PATH: &'static str = "tensorplan_core::kernel::tile::Sweep<Loops>";

    fn plan<L: Loops>(problem: &Problem<'_>) -> Option<(Self, AxisList)> {
        let (input, output) = (*problem.layouts.first()?, *problem.layouts.last()?);
        let has_channels_last = || input.strides()[1] == 1 || output.strides()[1] == 1;
        let is_depthwise = || {
            problem.frozen.contains(1) && problem.layouts[1].shape()[..2] == [input.shape()[1], 1]
        };
        let (windows, pooling) = match *problem.descriptor {
            Descriptor::Conv(conv) if is_depthwise() => (conv.windows, None),
            Descriptor::Pool(pool) if has_channels_last() => (pool.windows, Some(pool.pooling)),
            _ => return None,
        };
        let channels = Some(input.shape()[1])
            .filter(|channels| L::IMAGES.is_some() && (2..=1 << 14).contains(channels))?;
        let bands = Bands::new(problem, &windows, channels, false)?;
        // A band's input should stay in the first-level cache, unless it is then mostly overlap.
        let [columns, rows] = bands.axes();
        let positions =
            (4096 / channels / (columns.stride * rows.stride) as usize).max(2 * bands.output()[0]);
        let bands = bands.cut(positions, 1)?;
        let sizes = [channels, bands.positions(), output.shape()[0]];
        let header = Self {
            frame: Frame::new::<L>(
                problem,
                3,
                result_tile::<L>(problem, [channels, bands.band_positions()]),
                4,
            ),
            bands,
            batch: sizes[2] as u64,
            has_weights: pooling.is_none(),
            pooling: pooling.unwrap_or(Pooling::PaddedAverage),
            padding: [0; 6],
        };
        Some((
            header,
            sizes
                .into_iter()
                .enumerate()
                .map(|(name, size)| Axis::new(name, size))
                .collect(),
        ))
    }

    fn stride(&self, problem: &Problem<'_>, operand: usize, axis: usize) -> isize {
        let layout = problem.layouts[operand];
        let is_own = operand < self.frame.own_inputs();
        if is_own && axis < 2 {
            0
        } else {
            [
                layout.strides()[1],
                position_stride(layout),
                layout.strides()[0],
            ][axis]
        }
    }

    fn frame(&self) -> &Frame {
        &self.frame
    }

    fn needs<L: Loops>(&self) -> Needs {
        let (bands, batch) = (&self.bands, self.batch as usize);
        let bytes = 4 * bands.taps() * self.weight_pitch();
        Needs {
            scratch_bytes: bands.scratch_bytes()
                + 4 * (bands.band_positions() * (bands.channels() + 1) + MAX_LANES),
            extent: bands.count() * batch,
            cost: (bands.positions() * batch * bands.channels().div_ceil(MAX_LANES))
                .saturating_mul(bands.taps() + 8),
            repacked: self.has_weights.then_some(Repacked {
                input: 1,
                bytes,
                format: 0,
            }),
            ..Needs::default()
        }
    }

    unsafe fn repack<L: Loops>(&self, weights: &Constant<'_>, packed: *mut u8) {
        let (dtype, mut staging) = (weights.layout.dtype(), [0u32; MAX_LANES]);
        let source = weights.block([weights.layout.strides()[0], weight_stride(weights.layout)]);
        for first in (0..self.bands.channels()).step_by(MAX_LANES) {
            let size = [
                MAX_LANES.min(self.bands.channels() - first),
                self.bands.taps(),
            ];
            // SAFETY: the channels lie in the weights, and a packed row is whole chunks.
            unsafe {
                convert::<L>(
                    source.from([first, 0], dtype.size()),
                    [dtype, DType::F32],
                    size,
                    packed.add(4 * first),
                    self.weight_pitch(),
                    staging.as_mut_ptr().cast(),
                )
            };
        }
    }

    fn is_sound<L: Loops>(&self, contents: &Contents<'_>) -> bool {
        let (frame, space) = (&self.frame, &contents.space);
        L::IMAGES.is_some()
            && frame.gives(contents, 1 + usize::from(self.has_weights), DType::F32)
            && space.rank == 3
            && self.bands.is_sound(frame.dtype(0), space.size(1), false)
            && [space.size(0), frame.tile()[0]] == [self.bands.channels(); 2]
            && space.size(2) as u64 == self.batch
    }

    fn further_axes(&self, operand: usize) -> Option<FurtherAxes> {
        Some(if operand == 0 {
            self.bands.input_axes()
        } else {
            FurtherAxes::new()
        })
    }

    unsafe fn run<L: Loops>(
        &self,
        evaluator: &Evaluator<'_, L>,
        range: Range<usize>,
    ) -> Result<()> {
        let Some(loops) = L::IMAGES else {
            return Ok(());
        };
        let (bands, channels) = (&self.bands, self.bands.channels());
        let sums = evaluator.own_scratch().wrapping_add(bands.scratch_bytes());
        let divisors = sums
            .cast::<f32>()
            .wrapping_add(bands.band_positions() * channels + MAX_LANES);
        // SAFETY: scratch is as `needs` sizes it, and each tile lies in the space.
        unsafe {
            for tile in range.map(|band| bands.tile(band, [0, channels])) {
                let (combination, padding) = match self.pooling {
                    _ if self.has_weights => {
                        (Combination::Weighted(evaluator.call.operand(1)), 0.0)
                    }
                    Pooling::Max => (Combination::Max, f32::NEG_INFINITY),
                    _ => {
                        self.write_divisors(
                            &tile,
                            slice::from_raw_parts_mut(divisors, tile.size[1]),
                        );
                        (Combination::Mean(divisors), 0.0)
                    }
                };
                let input = evaluator.block(
                    0,
                    &Tile {
                        outer: tile.outer,
                        ..Tile::default()
                    },
                );
                let (source, ending) = (
                    bands.fetch::<L>(evaluator.own_scratch(), input.address, &tile, padding),
                    evaluator.ending(&tile, DType::F32),
                );
                let target = ending.output.unwrap_or(Block::rows(sums, channels));
                (loops.sweep)(&loops::Sweep {
                    source,
                    axes: bands.slides(&tile),
                    channels,
                    combination,
                    target,
                    finish: ending.finish,
                });
                evaluator.end(&ending, &tile, target, 4)?;
            }
        }
        Ok(())
    }
}
