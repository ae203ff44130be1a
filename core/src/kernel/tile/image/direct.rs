//! Convolution with channels last, as the product of the input's windows with packed weights.
//! It also takes matrix products of bytes, whose windows are rows.

use super::bands::Bands;

use super::filters;
use crate::descriptor::Descriptor;
use crate::kernel::loops::{Loops, MAX_LANES};
use crate::kernel::tile::conv::{self, FILTERS, POSITIONS};
use crate::kernel::tile::evaluator::Evaluator;
use crate::kernel::tile::frame::{Contents, Frame};
use crate::kernel::tile::gemm;
use crate::kernel::tile::grid::result_tile;
use crate::kernel::tile::packing::Constant;
use crate::kernel::tile::space::{Axis, AxisList};
use crate::kernel::tile::walk::{FurtherAxes, Walk};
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
    pub block: u64,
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
    pub fn dtype(&self) -> DType {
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
    pub fn panel_elements<L: Loops>(&self) -> usize {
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

    pub fn table_bytes(&self) -> usize {
        (self.bands.table_entries() * size_of::<isize>()).next_multiple_of(64)
    }

    pub fn blocks(&self) -> usize {
        self.filters().div_ceil(self.block as usize)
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
