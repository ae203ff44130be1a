//! Attention, with a running softmax over blocks of keys.

use super::evaluator::Evaluator;
use super::frame::{Contents, Frame, widest};
use super::grid::{Grid, tile_size};
use super::packing::{convert, pack_panels};
use super::space::{Axis, AxisList, Tile, merged};
use super::walk::{FurtherAxes, Walk};
use crate::descriptor::Descriptor;
use crate::dispatch::with_type;
use crate::expression::ScalarOp;
use crate::kernel::loops::{self, Block, Loops, Product, Real, Rows};
use crate::kernel::{Needs, Problem};
use crate::{DType, Result};
use bytemuck::{CheckedBitPattern, NoUninit};
use core::{ops::Range, slice};

const QUERIES: usize = 0;
const KEYS: usize = 1;
const VALUES: usize = 2;
const MASK: usize = 3;

/// The most elements of a head, which bounds the buffers.
const MAX_HEAD: u64 = 1 << 14;

/// The space is the output's. A unit of work is a block of queries, for which each block of
/// keys is packed once. Scores exist for a band of those queries at a time.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub struct Attention {
    frame: Frame,
    grid: Grid,
    scale: f64,
    keys: u64,
    depth: u64,
    width: u64,
    /// Each input's strides along the depth and along the keys.
    strides: [[i64; 2]; 4],
    block_queries: u16,
    block_keys: u16,
    band: u8,
    is_causal: bool,
    blind_gives_nan: bool,
    clears_nan: bool,
}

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
    /// For each query of a band, what is taken off its scores.
    shifts: *mut T,
    staging: *mut T,
}

fn stride_of(problem: &Problem<'_>, operand: usize, axis: usize) -> isize {
    let layout = problem.layouts[operand];
    let is_own = operand < problem.descriptor.own_inputs();
    match layout.rank().checked_sub(axis) {
        Some(1) if is_own && operand != VALUES => 0,
        Some(2) if matches!(operand, KEYS | VALUES) => 0,
        _ => layout.strides().get(axis).copied().unwrap_or(0),
    }
}

impl Attention {
    fn dtype(&self) -> DType {
        self.frame.dtype(QUERIES).computed()
    }

    fn unit(&self) -> [usize; 2] {
        [self.width as usize, self.block_queries.into()]
    }

    /// The pitch of the queries, the scores and the sums.
    fn pitches<L: Loops>(&self) -> [usize; 3] {
        let lanes = L::panel(self.dtype()).lanes.max(L::LANES);
        [
            self.depth as usize,
            self.block_keys.into(),
            self.width as usize,
        ]
        .map(|size| size.next_multiple_of(lanes))
    }

    /// The elements of each buffer, in the order of [`Buffers`].
    fn sizes<L: Loops>(&self) -> [usize; 10] {
        let ([depth, keys, width], panel) = (self.pitches::<L>(), L::panel(self.dtype()).width);
        let (queries, band) = (usize::from(self.block_queries), usize::from(self.band));
        let [packed_keys, packed_values] = [
            keys.next_multiple_of(panel) * depth,
            width.next_multiple_of(panel) * keys,
        ];
        let sizes = [
            queries * depth,
            packed_keys,
            packed_values,
            band * keys,
            keys,
            queries * width,
            queries,
            queries,
            band,
            depth.max(keys).max(panel).max(width),
        ];
        sizes.map(|size| (size + L::LANES).next_multiple_of(L::LANES.max(2)))
    }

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
            shifts,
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
            shifts,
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

    unsafe fn run_unit<L: Loops, T: Real>(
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
            slice::from_raw_parts_mut(buffers.sums, count * pitch).fill(T::ZERO);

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
                    let product = |left: *mut T,
                                   left_pitch: usize,
                                   right: *mut T,
                                   panel_rows,
                                   target: *mut T,
                                   target_pitch: usize,
                                   columns: usize,
                                   depth| Product {
                        left: left.cast(),
                        left_pitch: left_pitch as isize,
                        right: right.cast(),
                        right_pitch: panel.width as isize,
                        panel_step: panel_rows * panel.width,
                        target: target.cast(),
                        target_pitch: target_pitch as isize,
                        rows,
                        columns: columns.next_multiple_of(panel.lanes),
                        depth,
                        accumulates: target != buffers.scores,
                        ..Product::default()
                    };
                    let (scores, sums) = (
                        Rows::new(buffers.scores, [seen, rows], key_pitch),
                        buffers.sums.add(first * pitch),
                    );
                    L::multiply(
                        T::DTYPE,
                        &product(
                            buffers.queries.add(first * depth_pitch),
                            depth_pitch,
                            buffers.keys,
                            depth,
                            scores.start,
                            key_pitch,
                            seen,
                            depth,
                        ),
                    );
                    self.mask(
                        evaluator,
                        &buffers,
                        scores,
                        &Tile {
                            corner: [0, query],
                            ..*unit
                        },
                        first_key,
                    );
                    Self::soften::<L, T>(
                        &buffers,
                        first,
                        scores,
                        Rows::new(sums, [width, rows], pitch),
                    );
                    L::multiply(
                        T::DTYPE,
                        &product(
                            scores.start,
                            key_pitch,
                            buffers.values,
                            block,
                            sums,
                            pitch,
                            width,
                            seen,
                        ),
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

    /// Applies the masks to a band's scores. `band` has the first query as its corner's row.
    unsafe fn mask<L: Loops, T: Real>(
        &self,
        evaluator: &Evaluator<'_, L>,
        buffers: &Buffers<T>,
        scores: Rows<T>,
        band: &Tile,
        first_key: usize,
    ) {
        let mask = (self.frame.own_inputs() > MASK)
            .then(|| self.input(evaluator, MASK, band, |own, further| [further[1], own[1]]));
        for row in 0..scores.count {
            // SAFETY: the row of the mask lies in its input, and its buffer holds a block of keys.
            unsafe {
                let own = slice::from_raw_parts_mut(scores.row(row), scores.length);
                if let Some(mask) = mask {
                    let dtype = self.frame.dtype(MASK);
                    if row == 0 || mask.strides[1] != 0 {
                        convert::<L>(
                            mask.from([first_key, row], dtype.size()),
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
                    own[(band.corner[1] + row + 1)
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
        sums: Rows<T>,
    ) {
        // SAFETY: there is a peak and a total for each query, and a shift for each of a band.
        unsafe {
            let (peaks, totals) = (buffers.peaks.add(first), buffers.totals.add(first));
            buffers.shifts.copy_from_nonoverlapping(peaks, scores.count);
            loops::fold_peaks::<L, T>(scores, peaks);
            let rescale = |row| {
                let (old, new) = (*buffers.shifts.add(row), *peaks.add(row));
                let factor = if old == new || old == T::LEAST {
                    T::ONE
                } else {
                    T::unary::<L>(ScalarOp::Exp, old - new)
                };
                *totals.add(row) = *totals.add(row) * factor;
                // While every score is −∞, the weights must come out as zeros.
                *buffers.shifts.add(row) = if new == T::LEAST { T::ZERO } else { new };
                [T::ZERO, factor]
            };
            loops::shift_and_scale::<L, T>(sums, rescale, sums.start);
            loops::fold_exponentials::<L, T>(scores, buffers.shifts, totals, scores.start);
        }
    }
}

impl Walk for Attention {
    const PATH: &'static str = "tensorplan_core::kernel::tile::Attention<Loops>";

    fn plan<L: Loops>(problem: &Problem<'_>) -> Option<(Self, AxisList)> {
        let Descriptor::Attention(attention) = problem.descriptor else {
            return None;
        };
        let (layouts, output) = (
            problem.layouts,
            problem.layouts[problem.layouts.len() - 1].shape(),
        );
        let (rank, axis) = (output.len(), |axis| Axis::new(axis, output[axis]));
        let batch = merged(
            (0..rank - 2).rev().map(axis),
            layouts.len(),
            |operand, axis| stride_of(problem, operand, axis),
        );
        let axes: AxisList = [axis(rank - 1), axis(rank - 2)]
            .into_iter()
            .chain(batch)
            .collect();
        let ([queries, width], [keys, depth]) =
            (*output.last_chunk()?, *layouts[KEYS].shape().last_chunk()?);
        let [outer, inner] =
            [2, 1].map(|back| move |operand: usize| layouts[operand].strides()[rank - back] as i64);
        let [most_queries, most_keys, band] = if L::LANES > 1 {
            [192, 256, 24]
        } else {
            [8, 16, 4]
        };
        let block_queries = queries
            .div_ceil(queries.div_ceil(most_queries))
            .next_multiple_of(6)
            .min(queries);
        (width.max(depth) as u64 <= MAX_HEAD).then_some(())?;
        let header = Self {
            frame: Frame::new::<L>(
                problem,
                axes.len(),
                tile_size::<L>(
                    [width, block_queries],
                    width.max(L::TILE_BYTES / widest(problem)),
                ),
                1,
            ),
            grid: Grid::new(axes.iter().map(|axis| axis.size), [width, block_queries]),
            scale: attention.scale,
            keys: keys as u64,
            depth: depth as u64,
            width: width as u64,
            strides: [
                [inner(QUERIES), 0],
                [inner(KEYS), outer(KEYS)],
                [0, outer(VALUES)],
                [0, if attention.has_mask { inner(MASK) } else { 0 }],
            ],
            block_queries: block_queries as u16,
            block_keys: keys.clamp(1, most_keys) as u16,
            band: block_queries.min(band) as u8,
            clears_nan: attention.clears_nan,
            is_causal: attention.is_causal,
            blind_gives_nan: attention.blind_gives_nan,
        };
        Some((header, axes))
    }

    fn stride(&self, problem: &Problem<'_>, operand: usize, axis: usize) -> isize {
        stride_of(problem, operand, axis)
    }

    fn frame(&self) -> &Frame {
        &self.frame
    }

    fn needs<L: Loops>(&self) -> Needs {
        let per_key =
            usize::from(self.block_queries) * ((self.depth + self.width) as usize / L::LANES + 2);
        Needs {
            scratch_bytes: self.sizes::<L>().iter().sum::<usize>() * self.dtype().size(),
            extent: self.grid.extent(),
            cost: self
                .grid
                .extent()
                .saturating_mul(per_key)
                .saturating_mul(self.keys as usize),
            ..Needs::default()
        }
    }

    fn is_sound<L: Loops>(&self, contents: &Contents<'_>) -> bool {
        let (frame, stored) = (&self.frame, self.frame.dtype(QUERIES));
        matches!(frame.own_inputs(), 3 | 4)
            && frame.gives(contents, frame.own_inputs(), self.dtype())
            && stored.is_float()
            && (0..frame.own_inputs()).all(|input| {
                frame.dtype(input) == stored
                    || input == MASK && [DType::Bool, self.dtype()].contains(&frame.dtype(input))
            })
            && [self.block_queries, self.block_keys, self.band.into()]
                .iter()
                .all(|size| (1..=256).contains(size))
            && (self.depth <= MAX_HEAD
                && (1..=MAX_HEAD).contains(&self.width)
                && self.keys <= isize::MAX as u64)
            && [contents.space.size(0), frame.tile()[0]] == [self.width as usize; 2]
            && self.grid.matches(&contents.space, self.unit())
    }

    fn further_axes(&self, operand: usize) -> Option<FurtherAxes> {
        let sizes = [
            if operand <= KEYS { self.depth } else { 1 },
            if operand == QUERIES { 1 } else { self.keys },
        ];
        let strides = self
            .strides
            .get(operand)
            .filter(|_| operand < self.frame.own_inputs());
        Some(
            strides
                .into_iter()
                .flatten()
                .zip(sizes)
                .map(|(&stride, size)| [size as i64, stride])
                .collect(),
        )
    }

    unsafe fn run<L: Loops>(
        &self,
        evaluator: &Evaluator<'_, L>,
        range: Range<usize>,
    ) -> Result<()> {
        with_type!(L, real self.dtype(), T => for unit in self.grid.tiles(&evaluator.space, self.unit(), range.clone()) {
            // SAFETY: the unit lies in the space.
            unsafe { self.run_unit::<L, T>(evaluator, &unit)? };
        });
        Ok(())
    }
}
