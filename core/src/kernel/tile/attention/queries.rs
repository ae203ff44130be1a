//! One block of queries, taken through all the keys.

use super::{Attention, KEYS, MASK, QUERIES, VALUES};
use crate::expression::ScalarOp;
use crate::kernel::loops::{self, Block, Finish, Loops, Product, Real, Rows};
use crate::kernel::tile::evaluator::Evaluator;
use crate::kernel::tile::packing::{convert, pack_panels};
use crate::kernel::tile::space::Tile;
use crate::{DType, Result};
use core::slice;

/// The parts of the kernel's scratch.
struct Buffers<T> {
    queries: *mut T,
    keys: *mut T,
    values: *mut T,
    scores: *mut T,
    mask: *mut T,
    sums: *mut T,
    /// For each query, the greatest score so far and the sum of exponentials.
    peaks: *mut T,
    totals: *mut T,
    /// For each query of a band, its peak before a block, and then the sum of that block.
    spare: *mut T,
    staging: *mut T,
}

impl Attention {
    fn buffers<L: Loops, T>(&self, evaluator: &Evaluator<'_, L>) -> Buffers<T> {
        let mut next = evaluator.own_scratch().cast::<T>();
        let starts = self.sizes::<L>().map(|size| {
            let start = next;
            next = next.wrapping_add(size);
            start
        });
        let [
            queries,
            keys,
            values,
            scores,
            mask,
            sums,
            peaks,
            totals,
            spare,
            staging,
        ] = starts;
        Buffers {
            queries,
            keys,
            values,
            scores,
            mask,
            sums,
            peaks,
            totals,
            spare,
            staging,
        }
    }

    /// An input from the unit's corner, with these strides.
    fn input<L: Loops>(
        &self,
        evaluator: &Evaluator<'_, L>,
        operand: usize,
        unit: &Tile,
        strides: impl Fn([isize; 2], [isize; 2]) -> [isize; 2],
    ) -> Block {
        let block = evaluator.block(operand, unit);
        Block {
            strides: strides(
                block.strides,
                self.strides[operand].map(|stride| stride as isize),
            ),
            ..block
        }
    }

    pub(super) unsafe fn run_unit<L: Loops, T: Real>(
        &self,
        evaluator: &Evaluator<'_, L>,
        unit: &Tile,
    ) -> Result<()> {
        let (buffers, [depth_pitch, key_pitch, pitch]) =
            (self.buffers::<L, T>(evaluator), self.pitches::<L>());
        let (stored, [width, count], depth) =
            (self.frame.dtype(QUERIES), unit.size, self.depth as usize);
        let (dtypes, panel, staging) = (
            [stored, T::DTYPE],
            L::panel(T::DTYPE),
            buffers.staging.cast(),
        );
        let queries = self.input(evaluator, QUERIES, unit, |own, further| {
            [further[0], own[1]]
        });
        let keys = self.input(evaluator, KEYS, unit, |_, further| [further[1], further[0]]);
        let values = self.input(evaluator, VALUES, unit, |own, further| [own[0], further[1]]);
        let visible = if self.is_causal {
            (unit.corner[1] + count).min(self.keys as usize)
        } else {
            self.keys as usize
        };
        // SAFETY: the blocks lie in their inputs, and the buffers are as `sizes` gives them.
        unsafe {
            convert::<L>(
                queries,
                dtypes,
                [depth, count],
                buffers.queries.cast(),
                depth_pitch,
                staging,
            );
            let rows = Rows::new(buffers.queries, [depth, count], depth_pitch);
            loops::shift_and_scale::<L, T>(rows, |_| [T::ZERO, T::of(self.scale)], buffers.queries);
            slice::from_raw_parts_mut(buffers.peaks, count).fill(T::LEAST);
            slice::from_raw_parts_mut(buffers.totals, count).fill(T::ZERO);
            if visible == 0 {
                slice::from_raw_parts_mut(buffers.sums, count * pitch).fill(T::ZERO);
            }

            for first_key in (0..visible).step_by(self.block_keys.into()) {
                let block = usize::from(self.block_keys).min(visible - first_key);
                pack_panels::<L>(
                    keys.from([first_key, 0], stored.size()),
                    dtypes,
                    [block, depth],
                    buffers.keys.cast(),
                    panel.width,
                    staging,
                );
                pack_panels::<L>(
                    values.from([0, first_key], stored.size()),
                    dtypes,
                    [width, block],
                    buffers.values.cast(),
                    panel.width,
                    staging,
                );
                for first in (0..count).step_by(self.band.into()) {
                    let rows = usize::from(self.band).min(count - first);
                    let query = unit.corner[1] + first;
                    let seen = if self.is_causal {
                        (query + rows).saturating_sub(first_key).min(block)
                    } else {
                        block
                    };
                    if seen == 0 {
                        continue;
                    }
                    let band = Tile {
                        corner: [0, query],
                        ..*unit
                    };
                    let mask = (self.frame.own_inputs() > MASK).then(|| {
                        self.input(evaluator, MASK, &band, |own, further| [further[1], own[1]])
                            .from([first_key, 0], self.frame.dtype(MASK).size())
                    });
                    let addend = mask.filter(|mask| {
                        L::finishes(T::DTYPE)
                            && self.frame.dtype(MASK) == T::DTYPE
                            && mask.strides[0] == 1
                    });
                    let (scores, sums) = (
                        Rows::new(buffers.scores, [seen, rows], key_pitch),
                        Rows::new(buffers.sums.add(first * pitch), [width, rows], pitch),
                    );
                    let product =
                        |left: Rows<T>, right: *mut T, panel_rows, target: Rows<T>| Product {
                            left: left.start.cast(),
                            left_pitch: left.pitch as isize,
                            right: right.cast(),
                            right_pitch: panel.width as isize,
                            panel_step: panel_rows * panel.width,
                            target: target.start.cast(),
                            target_pitch: target.pitch as isize,
                            rows,
                            columns: target.length.next_multiple_of(panel.lanes),
                            depth: left.length,
                            ..Product::default()
                        };
                    let scoring = product(
                        Rows::new(
                            buffers.queries.add(first * depth_pitch),
                            [depth, rows],
                            depth_pitch,
                        ),
                        buffers.keys,
                        depth,
                        scores,
                    );
                    let masked = addend.map(|_| Product {
                        columns: seen,
                        finish: Finish {
                            addends: [addend, None],
                            ..Finish::default()
                        },
                        ..scoring
                    });
                    L::multiply(T::DTYPE, &masked.unwrap_or(scoring));
                    self.mask::<L, T>(
                        &buffers,
                        scores,
                        mask.filter(|_| addend.is_none()),
                        [first_key, query],
                    );
                    Self::soften::<L, T>(
                        &buffers,
                        first,
                        scores,
                        Some(sums).filter(|_| first_key > 0),
                    );
                    L::multiply(
                        T::DTYPE,
                        &Product {
                            accumulates: first_key > 0,
                            ..product(scores, buffers.values, block, sums)
                        },
                    );
                }
            }
            if self.clears_nan {
                self.clear_nan::<L, T>(&buffers, values, unit);
            }
            let share = |query| match *buffers.totals.add(query) {
                total if total == T::ZERO && !self.blind_gives_nan => [T::ZERO; 2],
                total => [T::ZERO, T::ONE / total],
            };
            loops::shift_and_scale::<L, T>(
                Rows::new(buffers.sums, [width, count], pitch),
                share,
                buffers.sums,
            );
            for first in (0..count).step_by(self.frame.tile()[1]) {
                let tile = Tile {
                    corner: [0, unit.corner[1] + first],
                    size: [width, self.frame.tile()[1].min(count - first)],
                    ..*unit
                };
                evaluator.after(
                    &tile,
                    Some(Block::rows(buffers.sums.add(first * pitch).cast(), pitch)),
                )?;
            }
        }
        Ok(())
    }

    /// Gives each query whose weights are NaN the result of weights that are zero.
    unsafe fn clear_nan<L: Loops, T: Real>(
        &self,
        buffers: &Buffers<T>,
        values: Block,
        unit: &Tile,
    ) {
        let ([width, count], stored, pitch) =
            (unit.size, self.frame.dtype(VALUES), self.pitches::<L>()[2]);
        // SAFETY: there is a total and a row of sums for each query, and the packed values hold a row.
        unsafe {
            for query in (0..count).filter(|&query| (*buffers.totals.add(query)).is_nan()) {
                let sums = slice::from_raw_parts_mut(buffers.sums.add(query * pitch), width);
                sums.fill(T::ZERO);
                for key in 0..self.keys as usize {
                    convert::<L>(
                        values.from([0, key], stored.size()),
                        [stored, T::DTYPE],
                        [width, 1],
                        buffers.values.cast(),
                        0,
                        buffers.staging.cast(),
                    );
                    sums.iter_mut().enumerate().for_each(|(column, sum)| {
                        *sum = *sum + T::ZERO * *buffers.values.add(column)
                    });
                }
                *buffers.totals.add(query) = T::ONE;
            }
        }
    }

    /// Applies the masks to a band's scores, whose corner is at this key and query.
    unsafe fn mask<L: Loops, T: Real>(
        &self,
        buffers: &Buffers<T>,
        scores: Rows<T>,
        mask: Option<Block>,
        [first_key, first_query]: [usize; 2],
    ) {
        for row in 0..scores.count {
            // SAFETY: the row of the mask lies in its input, and its buffer holds a block of keys.
            unsafe {
                let own = slice::from_raw_parts_mut(scores.row(row), scores.length);
                if let Some(mask) = mask {
                    let dtype = self.frame.dtype(MASK);
                    if row == 0 || mask.strides[1] != 0 {
                        convert::<L>(
                            mask.from([0, row], dtype.size()),
                            [dtype, T::DTYPE],
                            [own.len(), 1],
                            buffers.mask.cast(),
                            0,
                            buffers.staging.cast(),
                        );
                    }
                    let terms = slice::from_raw_parts(buffers.mask, own.len());
                    L::vectorize(
                        #[inline(always)]
                        || match dtype {
                            DType::Bool => own.iter_mut().zip(terms).for_each(|(score, &keeps)| {
                                *score = if keeps == T::ZERO { T::LEAST } else { *score }
                            }),
                            _ => own
                                .iter_mut()
                                .zip(terms)
                                .for_each(|(score, &term)| *score = *score + term),
                        },
                    );
                }
                if self.is_causal {
                    own[(first_query + row + 1)
                        .saturating_sub(first_key)
                        .min(scores.length)..]
                        .fill(T::LEAST);
                }
            }
        }
    }

    /// Turns a band's scores into weights, and rescales what earlier blocks gave wherever
    /// the greatest score has risen.
    unsafe fn soften<L: Loops, T: Real>(
        buffers: &Buffers<T>,
        first: usize,
        scores: Rows<T>,
        earlier: Option<Rows<T>>,
    ) {
        // SAFETY: there is a peak and a total for each query, and two spares for each of a band.
        unsafe {
            let (peaks, totals) = (buffers.peaks.add(first), buffers.totals.add(first));
            let (old_peaks, sums) = (buffers.spare, buffers.spare.add(scores.count));
            old_peaks.copy_from_nonoverlapping(peaks, scores.count);
            loops::exponentiate::<L, T>(scores, peaks, sums);
            let Some(earlier) = earlier else {
                return totals.copy_from_nonoverlapping(sums, scores.count);
            };
            let rescale = |row| {
                let (old, new) = (*old_peaks.add(row), *peaks.add(row));
                let factor = if old == new || old == T::LEAST {
                    T::ONE
                } else {
                    T::unary::<L>(ScalarOp::Exp, old - new)
                };
                *totals.add(row) = *totals.add(row) * factor + *sums.add(row);
                [T::ZERO, factor]
            };
            loops::shift_and_scale::<L, T>(earlier, rescale, earlier.start);
        }
    }
}
