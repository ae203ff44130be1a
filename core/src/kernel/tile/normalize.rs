//! Softmax and the norms.

use super::evaluator::Evaluator;
use super::frame::{Contents, Frame, Spare, tile_bytes};
use super::grid::expression_cost;
use super::lines::{Lines, Unit, Wishes, line_dtype};
use super::space::{AxisList, Tile};
use super::walk::Walk;
use crate::descriptor::{Descriptor, Normalization, Reduction};
use crate::dispatch::with_type;
use crate::expression::ScalarOp;
use crate::kernel::loops::{self, Block, Loops, Normalizing, Real, RowLoops, Rows};
use crate::kernel::{Needs, Problem};
use crate::{DType, Result};
use bytemuck::{CheckedBitPattern, NoUninit};
use core::{ops::Range, slice};

/// A line is met three times: for its centre (the maximum or the mean), for its spread (the
/// sum of exponentials or of squares), and for the results. One that fits a tile is
/// evaluated once. A longer one is evaluated again each time, and never stored.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub struct Normalize {
    lines: Lines,
    epsilon: f64,
    length: f64,
    normalization: Normalization,
    dtype: DType,
    padding: [u8; 6],
}

impl Normalize {
    /// Lines of `f32` that fit one tile, on a backend that has loops for them.
    unsafe fn run_whole<L: Loops>(
        &self,
        evaluator: &Evaluator<'_, L>,
        loops: RowLoops,
        tile: &Tile,
    ) -> Result<()> {
        let direct = evaluator
            .plain_output(tile)
            .filter(|output| output.is_dense(tile.size));
        let results = direct.map_or(evaluator.spare(Spare::Results), |output| output.address);
        // SAFETY: the tile lies in the space, and a spare holds one.
        unsafe {
            let (rows, prefetches) = (
                Rows::dense(evaluator.before(tile, false)?, tile.size),
                self.lines.frame.prefetches(),
            );
            (loops.normalize)(&Normalizing {
                normalization: self.normalization,
                epsilon: self.epsilon as f32,
                rows,
                results: results.cast(),
                prefetches,
            });
            if direct.is_none() {
                evaluator.after(tile, Some(Block::rows(results, tile.size[0])))?;
            }
        }
        Ok(())
    }

    unsafe fn run_unit<L: Loops, T: Real>(
        &self,
        evaluator: &Evaluator<'_, L>,
        unit: &Unit<'_>,
    ) -> Result<()> {
        if let (Some(loops), DType::F32, 1, Some((_, tile))) =
            (L::ROWS, T::DTYPE, unit.tiles().len(), unit.tiles().next())
        {
            // SAFETY: the caller's promise.
            return unsafe { self.run_whole(evaluator, loops, &tile) };
        }
        let [centres, spreads, work] = [Spare::Totals, Spare::Others, Spare::Work]
            .map(|spare| evaluator.spare(spare).cast::<T>());
        let is_softmax = matches!(
            self.normalization,
            Normalization::Softmax | Normalization::LogSoftmax
        );
        let (is_single, share) = (unit.tiles().len() == 1, T::of(1.0 / self.length));
        let mut kept = None;
        // SAFETY: each spare holds a tile of the widest value, and the tiles lie in the space.
        unsafe {
            let mut values = |tile: &Tile| -> Result<Rows<T>> {
                let start = match kept.filter(|_| is_single) {
                    Some(start) => start,
                    None => *kept.insert(evaluator.before(tile, false)?),
                };
                Ok(Rows::dense(start, tile.size).prefetching(evaluator.ahead(tile)))
            };
            slice::from_raw_parts_mut(centres, unit.count()).fill(if is_softmax {
                T::LEAST
            } else {
                T::ZERO
            });
            slice::from_raw_parts_mut(spreads, unit.count()).fill(T::ZERO);
            for (_, tile) in unit.tiles() {
                match self.normalization {
                    Normalization::Rms => break,
                    Normalization::Layer => {
                        loops::fold::<L, T>(Reduction::Sum, values(&tile)?, centres)
                    }
                    _ => loops::fold_peaks::<L, T>(values(&tile)?, centres),
                }
            }
            if self.normalization == Normalization::Layer {
                (0..unit.count())
                    .for_each(|line| *centres.add(line) = *centres.add(line) / T::of(self.length));
            }
            for (_, tile) in unit.tiles() {
                if is_softmax {
                    loops::fold_exponentials::<L, T>(values(&tile)?, centres, spreads, work);
                } else {
                    loops::fold_squares::<L, T>(values(&tile)?, centres, spreads);
                }
            }
            let sums = slice::from_raw_parts_mut(spreads, unit.count());
            // Beside the peak's one, a small sum of the other terms has lost the digits that its logarithm
            // needs. Such a line is summed again without the peak, and is known by a sum below one.
            let is_lopsided = |sum: &T| *sum < T::of(Normalizing::LOPSIDED.into());
            if self.normalization == Normalization::LogSoftmax && sums.iter().any(is_lopsided) {
                sums.iter_mut()
                    .filter(|sum| is_lopsided(sum))
                    .for_each(|sum| *sum = T::ZERO);
                for (_, tile) in unit.tiles() {
                    let rows = values(&tile)?;
                    for (line, sum) in sums
                        .iter_mut()
                        .enumerate()
                        .filter(|(_, sum)| is_lopsided(sum))
                    {
                        let (row, mut whole) = (
                            Rows::new(
                                rows.start.add(line * rows.pitch),
                                [rows.length, 1],
                                rows.pitch,
                            ),
                            T::ZERO,
                        );
                        loops::fold_exponentials::<L, T>(row, centres.add(line), &mut whole, work);
                        let others = slice::from_raw_parts(work, rows.length)
                            .iter()
                            .filter(|&&term| term < T::of(0.5));
                        *sum = others.fold(*sum, |sum, &term| sum + term);
                    }
                }
            }
            for spread in sums {
                *spread = match self.normalization {
                    Normalization::Softmax => T::ONE / *spread,
                    Normalization::LogSoftmax if is_lopsided(spread) => {
                        T::unary::<L>(ScalarOp::Log1p, *spread)
                    }
                    Normalization::LogSoftmax => T::unary::<L>(ScalarOp::Log, *spread),
                    _ => {
                        T::ONE
                            / T::unary::<L>(ScalarOp::Sqrt, *spread * share + T::of(self.epsilon))
                    }
                };
            }
            for (_, tile) in unit.tiles() {
                let rows = if is_single && self.normalization == Normalization::Softmax {
                    Rows::dense(work.cast(), tile.size).prefetching(evaluator.ahead(&tile))
                } else {
                    values(&tile)?
                };
                self.finish(evaluator, &tile, rows, [centres, spreads])?;
            }
        }
        Ok(())
    }

    /// `rows` are the values, or their exponentials if they lie in the work buffer.
    unsafe fn finish<L: Loops, T: Real>(
        &self,
        evaluator: &Evaluator<'_, L>,
        tile: &Tile,
        mut rows: Rows<T>,
        [centres, spreads]: [*mut T; 2],
    ) -> Result<()> {
        let [work, results] =
            [Spare::Work, Spare::Results].map(|spare| evaluator.spare(spare).cast::<T>());
        let direct = evaluator
            .plain_output(tile)
            .filter(|output| output.is_dense(tile.size) && rows.length >= L::LANES);
        // SAFETY: as in `run_unit`. Only rows that need no slack go straight to the output.
        unsafe {
            if self.normalization == Normalization::Softmax && rows.start != work {
                loops::fold_exponentials::<L, T>(rows, centres, results, work);
                rows.start = work;
            } else if self.normalization == Normalization::LogSoftmax {
                // The maximum comes off first, so that it cannot swallow the logarithm.
                loops::shift_and_scale::<L, T>(rows, |line| [*centres.add(line), T::ONE], work);
                rows.start = work;
            }
            let normalization = self.normalization;
            let parameters = move |line| match normalization {
                Normalization::Softmax => [T::ZERO, *spreads.add(line)],
                Normalization::LogSoftmax => [*spreads.add(line), T::ONE],
                _ => [*centres.add(line), *spreads.add(line)],
            };
            loops::shift_and_scale::<L, T>(
                rows,
                parameters,
                direct.map_or(results, |output| output.address.cast()),
            );
            if direct.is_none() {
                evaluator.after(tile, Some(Block::rows(results.cast(), rows.length)))?;
            }
        }
        Ok(())
    }
}

impl Walk for Normalize {
    const PATH: &'static str = "tensorplan_core::kernel::tile::Normalize<Loops>";

    fn plan<L: Loops>(problem: &Problem<'_>) -> Option<(Self, AxisList)> {
        let &Descriptor::Normalize(normalize) = problem.descriptor else {
            return None;
        };
        let length: usize = normalize
            .axes
            .iter()
            .map(|axis| problem.layouts[0].shape()[axis])
            .product();
        // A larger tile is worth it if a whole line then fits.
        let line_bytes = length
            .next_multiple_of(L::LANES)
            .saturating_mul(super::frame::widest(problem));
        let tile_bytes = if line_bytes <= 16 * L::TILE_BYTES {
            line_bytes
        } else {
            0
        }
        .max(tile_bytes::<L>(problem));
        let wishes = Wishes {
            axes: normalize.axes,
            in_order: false,
            may_stand: false,
            parts: 1,
            tile_bytes,
            least_width: 1,
        };
        let (lines, axes) = Lines::plan::<L>(problem, &wishes, |operand, axis| {
            problem.layouts[operand].strides()[axis]
        })?;
        let (epsilon, normalization) = (normalize.epsilon, normalize.normalization);
        Some((
            Self {
                lines,
                epsilon,
                length: length as f64,
                normalization,
                dtype: line_dtype(problem),
                padding: [0; 6],
            },
            axes,
        ))
    }

    fn frame(&self) -> &Frame {
        &self.lines.frame
    }

    fn needs<L: Loops>(&self) -> Needs {
        let cost =
            expression_cost::<L>(self.frame(), self.lines.elements as usize).saturating_mul(2);
        Needs {
            extent: self.lines.extent as usize,
            cost,
            ..Needs::default()
        }
    }

    fn is_sound<L: Loops>(&self, contents: &Contents<'_>) -> bool {
        self.dtype.is_float()
            && self.lines.is_sound(contents, self.dtype, self.dtype)
            && self.lines.is_whole()
            && !self.lines.stands()
    }

    unsafe fn run<L: Loops>(
        &self,
        evaluator: &Evaluator<'_, L>,
        range: Range<usize>,
    ) -> Result<()> {
        with_type!(L, real self.dtype.computed(), T => for index in range.clone() {
            // SAFETY: the unit lies in the space.
            unsafe { self.run_unit::<L, T>(evaluator, &self.lines.unit(&evaluator.space, index))? };
        });
        Ok(())
    }
}
