//! Convolution with channels last, as the product of the input's windows with packed weights.
//! It also takes matrix products of bytes, whose windows are rows.

use super::bands::Bands;
use super::chains::Ending;
use super::conv::{self, FILTERS, POSITIONS};
use super::evaluator::Evaluator;
use super::frame::{Contents, Frame};
use super::grid::result_tile;
use super::packing::Constant;
use super::space::{Axis, AxisList, Tile};
use super::walk::{FurtherAxes, Walk};
use super::{filters, gemm};
use crate::descriptor::Descriptor;
use crate::kernel::loops::{Block, Finish, Loops, MAX_LANES, Offsets, Prefetch, Product};
use crate::kernel::{Needs, Problem, Repacked};
use crate::{DType, Result};
use bytemuck::{CheckedBitPattern, NoUninit};
use core::ops::Range;

/// The space is the filters of a group, the positions, the groups and the batch. A unit of work is
/// a block of filters for a band.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub struct Direct {
    pub frame: Frame,
    pub bands: Bands,
    batch: u64,
    groups: u32,
    filters: u32,
    /// The weights' strides along the filters, the channels and the taps.
    pub weight_strides: [i64; 3],
    /// The filters of a block.
    block: u64,
}

/// A unit of work, with the input under it.
pub struct Unit<'a> {
    pub tile: Tile,
    offsets: Offsets<'a>,
    /// The elements of each run.
    run: usize,
    pub pixels: *const f32,
    /// Whether the unit before was of another band.
    pub is_new: bool,
    pub ending: Ending,
    /// Where the finished sums go.
    pub target: Block,
}

impl Direct {
    /// `cut` is given the bands and the filters of a group, and gives the bands and a block's filters.
    pub fn plan_with<L: Loops>(
        problem: &Problem<'_>,
        cut: impl FnOnce(Bands, usize) -> Option<(Bands, usize)>,
    ) -> Option<(Self, AxisList)> {
        let (&[input, weights, ..], Some(_), true) =
            (problem.layouts, L::IMAGES, problem.frozen.contains(1))
        else {
            return None;
        };
        let (bands, axes, weight_strides) = match problem.descriptor {
            Descriptor::Conv(descriptor) => {
                let (bands, tap_stride) = (
                    Bands::new(problem, &descriptor.windows, weights.shape()[1], true)?,
                    conv::weight_stride(weights),
                );
                let mut axes = conv::axes(problem, bands.positions());
                axes.swap(POSITIONS, FILTERS);
                (
                    bands,
                    axes,
                    [
                        weights.strides()[0],
                        tap_stride * bands.taps() as isize,
                        tap_stride,
                    ],
                )
            }
            // One matrix of weights serves the whole batch.
            Descriptor::Gemm(_)
                if input.rank() == 2
                    || input.rank() == 3
                        && (weights.shape()[0] == 1 || weights.strides()[0] == 0) =>
            {
                let (rank, output) = (input.rank(), problem.layouts.last()?.shape());
                let axis = |back: usize| {
                    rank.checked_sub(back)
                        .map_or(Axis::UNIT, |axis| Axis::new(axis, output[axis]))
                };
                let axes = [axis(1), axis(2), Axis::UNIT, axis(3)]
                    .into_iter()
                    .collect();
                (
                    Bands::of_rows(input).filter(Bands::has_bytes)?,
                    axes,
                    [weights.strides()[rank - 1], weights.strides()[rank - 2], 0],
                )
            }
            _ => return None,
        };
        (!bands.has_bytes() || weights.dtype() == DType::I8).then_some(())?;
        let (filters, panel) = (axes[0].size, L::panel(DType::F32));
        let (bands, block) = cut(bands, filters)?;
        let block = filters
            .div_ceil(filters.div_ceil(block))
            .next_multiple_of(panel.width)
            .min(filters);
        let header = Self {
            frame: Frame::new::<L>(
                problem,
                axes.len(),
                result_tile::<L>(problem, [block, bands.band_positions()]),
                4,
            ),
            bands,
            batch: axes[3].size as u64,
            groups: axes[2].size.try_into().ok()?,
            filters: filters.try_into().ok()?,
            weight_strides: weight_strides.map(|stride| stride as i64),
            block: block as u64,
        };
        Some((header, axes))
    }

    pub fn filters(&self) -> usize {
        self.filters as usize
    }

    pub fn groups(&self) -> usize {
        self.groups as usize
    }

    /// The dtype of the sums.
    fn dtype(&self) -> DType {
        if self.bands.has_bytes() {
            DType::I32
        } else {
            DType::F32
        }
    }

    fn images(&self) -> usize {
        self.batch as usize * self.groups as usize
    }

    /// The elements from one row of a panel to the next, and the panels of a group.
    pub fn panels<L: Loops>(&self) -> [usize; 2] {
        let panel = L::panel(DType::F32);
        [
            self.filters()
                .next_multiple_of(panel.lanes)
                .min(panel.width),
            self.filters().div_ceil(panel.width),
        ]
    }

    /// The elements of one packed panel.
    fn panel_elements<L: Loops>(&self) -> usize {
        self.bands.taps() * self.bands.words() * self.panels::<L>()[0]
    }

    /// Where the panels end, and the corrections for signed bytes start.
    pub fn corrections<L: Loops>(&self) -> usize {
        self.panel_elements::<L>()
            .saturating_mul(self.panels::<L>()[1])
            .saturating_mul(self.groups())
    }

    pub fn packed_elements<L: Loops>(&self) -> usize {
        let corrections = if self.bands.has_bytes() {
            self.panels::<L>()
                .iter()
                .product::<usize>()
                .saturating_mul(self.groups())
        } else {
            0
        };
        self.corrections::<L>()
            .saturating_add(corrections)
            .saturating_add(MAX_LANES)
    }

    fn table_bytes(&self) -> usize {
        (self.bands.table_entries() * size_of::<isize>()).next_multiple_of(64)
    }

    fn blocks(&self) -> usize {
        self.filters().div_ceil(self.block as usize)
    }

    /// Has `work` write the sums of each unit, and takes them to the output.
    #[inline(always)]
    pub unsafe fn each_unit<L: Loops>(
        &self,
        evaluator: &Evaluator<'_, L>,
        range: Range<usize>,
        work: impl Fn(&Unit<'_>),
    ) -> Result<()> {
        let (scratch, blocks, block) =
            (evaluator.own_scratch(), self.blocks(), self.block as usize);
        let tables = scratch.wrapping_add(self.bands.scratch_bytes());
        let (sums, mut pixels) = (tables.wrapping_add(self.table_bytes()), core::ptr::null());
        // SAFETY: scratch is as `needs` sizes it, and each tile lies in the space.
        unsafe {
            let (offsets, run) = self.bands.offsets(tables.cast());
            for index in range.clone() {
                let first = index % blocks * block;
                let (tile, is_new) = (
                    self.bands
                        .tile(index / blocks, [first, block.min(self.filters() - first)]),
                    first == 0 || index == range.start,
                );
                if is_new {
                    let input = evaluator.block(
                        0,
                        &Tile {
                            outer: tile.outer,
                            ..Tile::default()
                        },
                    );
                    pixels = self.bands.fetch::<L>(scratch, input.address, &tile, 0.0);
                }
                let ending = evaluator.ending(&tile, self.dtype());
                let target = ending.output.unwrap_or(Block::rows(sums, tile.size[0]));
                work(&Unit {
                    tile,
                    offsets,
                    run,
                    pixels,
                    is_new,
                    ending,
                    target,
                });
                evaluator.end(&ending, &tile, target, 4)?;
            }
        }
        Ok(())
    }

    /// Writes a unit's sums: in one product, or in one for each phase of each row.
    pub unsafe fn multiply<L: Loops>(&self, weights: *const f32, unit: &Unit<'_>) {
        let (
            &Unit {
                tile, offsets, run, ..
            },
            [pitch, panels],
            step,
        ) = (unit, self.panels::<L>(), self.panel_elements::<L>());
        let first_panel = tile.outer % self.groups as usize * panels + tile.corner[0] / pitch;
        let whole = Product {
            left: unit.pixels.cast(),
            offsets: Some(offsets),
            right: weights.wrapping_add(first_panel * step).cast(),
            right_pitch: pitch as isize,
            panel_step: step,
            target: unit.target.address,
            target_pitch: unit.target.strides[1],
            rows: tile.size[1],
            columns: tile.size[0],
            depth: run,
            finish: unit.ending.finish,
            ..Product::default()
        };
        if let Some(loops) = L::IMAGES.filter(|_| self.bands.has_bytes()) {
            let corrections = Block::rows(
                weights
                    .wrapping_add(self.corrections::<L>() + first_panel * pitch)
                    .cast(),
                0,
            );
            let addends = [
                Some(corrections).filter(|_| self.frame.dtype(0) == DType::I8),
                None,
            ];
            // SAFETY: the windows lie in the band's pixels, and the panels in the weights.
            return unsafe {
                (loops.multiply_words)(&Product {
                    finish: Finish {
                        addends,
                        ..Finish::default()
                    },
                    ..whole
                })
            };
        }
        if self.bands.phases() == [1, 1] {
            // SAFETY: the windows lie in the band's pixels, and the panels in the weights.
            return unsafe { self.multiply_in_passes::<L>(&whole, offsets) };
        }
        // A signal is one column, so its phases run down the whole band.
        let (width, steps, strides) = (
            self.bands.output()[0],
            self.bands.steps(),
            self.bands.axes().map(|axis| axis.stride as usize),
        );
        let (length, phases) = if width == 1 {
            (tile.size[1], self.bands.phases()[1])
        } else {
            (width, self.bands.phases()[0])
        };
        for (line, phase) in (0..tile.size[1] / length)
            .flat_map(|line| (0..phases.min(length)).map(move |phase| (line, phase)))
        {
            let (first, spread) = (line * length + phase, |block: Block| Block {
                strides: [1, block.strides[1] * phases as isize],
                ..block
            });
            let ([column, row], finish) = (
                [first % width, first / width],
                whole.finish.from([0, first], 4),
            );
            let (taps, target) = (
                self.bands.taps_at([column, tile.corner[1] / width + row]),
                spread(unit.target.from([0, first], 4)),
            );
            let product = Product {
                left: unit
                    .pixels
                    .wrapping_offset(
                        (column * strides[0]) as isize * steps[0]
                            + (row * strides[1]) as isize * steps[1],
                    )
                    .cast(),
                right: whole.right.wrapping_add(4 * taps.start * run * pitch),
                offsets: Some(Offsets {
                    runs: &offsets.runs[taps],
                    ..offsets
                }),
                target: target.address,
                target_pitch: target.strides[1],
                rows: (length - phase).div_ceil(phases),
                finish: Finish {
                    addends: finish.addends.map(|addend| addend.map(spread)),
                    ..finish
                },
                ..whole
            };
            // SAFETY: those are some of the windows and taps of the whole product.
            unsafe { L::multiply(DType::F32, &product) };
        }
    }

    /// Goes through as many runs at a time as have their weights in the second-level cache.
    unsafe fn multiply_in_passes<L: Loops>(&self, whole: &Product<'_>, offsets: Offsets<'_>) {
        let (run_bytes, panels) = (
            4 * whole.depth * whole.right_pitch as usize,
            whole.columns.div_ceil(whole.right_pitch as usize),
        );
        let (runs, is_cached) = (
            offsets.runs,
            4 * self.packed_elements::<L>() <= L::BLOCK_BYTES,
        );
        let most = if panels > 1 {
            runs.len()
        } else {
            (L::BLOCK_BYTES / 2 / run_bytes).max(1)
        };
        for (pass, part) in runs.chunks(most).enumerate() {
            let (right, bytes) = (
                whole.right.wrapping_add(pass * most * run_bytes),
                panels * part.len() * run_bytes,
            );
            let product = Product {
                offsets: Some(Offsets {
                    runs: part,
                    ..offsets
                }),
                right,
                accumulates: pass > 0,
                finish: if (pass + 1) * most >= runs.len() {
                    whole.finish
                } else {
                    Finish::default()
                },
                prefetch: Prefetch {
                    start: right.wrapping_add(bytes),
                    bytes: if is_cached { 0 } else { bytes },
                },
                ..*whole
            };
            // SAFETY: the caller's promise.
            unsafe { L::multiply(DType::F32, &product) };
        }
    }
}

impl Walk for Direct {
    const PATH: &'static str = "tensorplan_core::kernel::tile::Direct<Loops>";

    fn plan<L: Loops>(problem: &Problem<'_>) -> Option<(Self, AxisList)> {
        Self::plan_with::<L>(problem, |bands, filters| {
            // With few filters, the general kernel fills its vectors better from rows of positions.
            (filters >= 4
                || bands.has_bytes()
                || bands.channels() > 1 && problem.layouts[0].strides()[1] == 1)
                .then_some(())?;
            let (width, filter_bytes) =
                (L::panel(DType::F32).width, 4 * bands.taps() * bands.words());
            let block = (L::BLOCK_BYTES / 4 / filter_bytes).clamp(width, 4 * width);
            // Weights that leave the cache between bands need more positions to pay for their return.
            let positions = match filters * filter_bytes > L::BLOCK_BYTES {
                true => (L::BLOCK_BYTES / 8 / bands.words()).clamp(96, 400),
                false => (4096 / bands.channels()).clamp(48, 384),
            };
            let least_bands = if filters > block || bands.positions() < 48 {
                1
            } else {
                2
            };
            Some((
                bands.cut(positions.min(bands.positions() / least_bands), 1)?,
                block,
            ))
        })
    }

    fn stride(&self, problem: &Problem<'_>, operand: usize, axis: usize) -> isize {
        match problem.descriptor {
            Descriptor::Gemm(_) => {
                gemm::stride_of(problem, operand, axis)
                    * isize::from(operand > 0 || axis + 2 < problem.layouts[0].rank())
            }
            _ => conv::stride(problem, operand, axis),
        }
    }

    fn frame(&self) -> &Frame {
        &self.frame
    }

    fn needs<L: Loops>(&self) -> Needs {
        let ([across, down], [columns, rows]) = (
            self.bands.phases(),
            self.bands.axes().map(|axis| axis.size as usize),
        );
        let vectors = self.filters().div_ceil(L::panel(DType::F32).lanes)
            * self.bands.positions()
            * self.images();
        Needs {
            scratch_bytes: self.bands.scratch_bytes()
                + self.table_bytes()
                + (4 * (self.bands.band_positions() * self.block as usize + MAX_LANES))
                    .next_multiple_of(64),
            extent: self.blocks() * self.bands.count() * self.images(),
            cost: vectors
                .saturating_mul(self.bands.taps().div_ceil(across * down) * self.bands.words() + 4),
            repacked: Some(Repacked {
                input: 1,
                bytes: self.packed_elements::<L>().saturating_mul(4),
                format: [self.groups as usize, across.min(columns), down.min(rows)]
                    .iter()
                    .fold(0, |format, &part| format << 16 | part as u64),
            }),
            ..Needs::default()
        }
    }

    unsafe fn repack<L: Loops>(&self, weights: &Constant<'_>, packed: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { filters::pack::<L>(self, weights, packed) }
    }

    fn is_sound<L: Loops>(&self, contents: &Contents<'_>) -> bool {
        let (frame, space) = (&self.frame, &contents.space);
        L::IMAGES.is_some()
            && frame.gives(contents, 2, self.dtype())
            && space.rank == 4
            && self.bands.is_sound(frame.dtype(0), space.size(1), true)
            && [0, 2, 3].map(|axis| space.size(axis) as u64)
                == [self.filters.into(), self.groups.into(), self.batch]
            && (1..=u64::from(self.filters)).contains(&self.block)
            && (self.blocks() == 1 || self.block.is_multiple_of(L::panel(DType::F32).width as u64))
            && frame.tile()[0] as u64 >= self.block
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
        // SAFETY: the header was accepted for this call.
        unsafe {
            self.each_unit(evaluator, range, |unit| {
                self.multiply::<L>(evaluator.call.operand(1), unit)
            })
        }
    }
}
