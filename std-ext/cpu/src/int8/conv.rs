//! The convolution and the depthwise convolution, which walk their bands alike.

use super::geometry::{self, Geometry};
use super::packing::pack;
use super::requantize::Batch;
use super::staging::Stager;
use super::tile::{Block, TILE_SUMS};
use crate::arch::{Int8Isa, On};
use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use std::{mem::MaybeUninit, ops::Range, slice};
use tensorplan_core::Result;
use tensorplan_core::kernel::int8::{ConvHeader, Filters};
use tensorplan_core::kernel::{Call, Kernel, Needs, Problem, Room};

/// The vectors of sums that are gathered from tiles before they are requantised.
const BATCH_SUMS: usize = 4 * TILE_SUMS;

pub type Conv<S> = Banded<S, false>;
pub type Depthwise<S> = Banded<S, true>;

/// A unit of work is an output row, of one block of columns where those are split.
type Banded<S, const DEPTHWISE: bool> = On<S, Kind<DEPTHWISE>>;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Kind<const DEPTHWISE: bool>(Header);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    conv: ConvHeader,
    geometry: Geometry,
}

impl<S: Int8Isa, const DEPTHWISE: bool> Banded<S, DEPTHWISE> {
    /// The geometry, if this kernel can do the convolution on this processor.
    fn geometry(header: &ConvHeader) -> Option<Geometry> {
        let applies = S::detect().is_some() && header.is_depthwise() == DEPTHWISE;
        let geometry = applies.then(|| Geometry::new::<S>(header, DEPTHWISE));
        geometry.filter(|geometry| u32::try_from(geometry.band_bytes).is_ok())
    }

    /// Computes some output rows, for some blocks of columns of all groups.
    #[inline(always)]
    unsafe fn convolve(
        &self,
        simd: S,
        call: &Call<'_>,
        mut rows: Range<usize>,
        blocks: Range<usize>,
    ) {
        let Header {
            conv: header,
            geometry,
        } = &self.0.0;
        let (height, group_blocks) = (
            header.sweep.rows.output(),
            geometry.columns.div_ceil(S::TILE_VECTORS),
        );
        // SAFETY: the operands and the scratch are as `needs` and `accepts` ask.
        unsafe {
            let stager = Stager::new(simd, header, geometry, call.scratch);
            while !rows.is_empty() {
                let (image, top) = (rows.start / height, rows.start % height);
                let band = top..top + rows.len().min(geometry.band_rows).min(height - top);
                let image = call
                    .operand::<i8>(0)
                    .add(image * header.sweep.rows.input() * header.sweep.row_elements());
                if DEPTHWISE {
                    stager.stage_words(image, band.clone());
                } else {
                    stager.stage_rows(image, band.clone());
                }
                let pixels =
                    rows.start * geometry.width..(rows.start + band.len()) * geometry.width;
                let (mut group, mut block) =
                    (blocks.start / group_blocks, blocks.start % group_blocks);
                for _ in blocks.clone() {
                    self.sweep_block(simd, call, group, block * S::TILE_VECTORS, pixels.clone());
                    (group, block) = if block + 1 == group_blocks {
                        (group + 1, 0)
                    } else {
                        (group, block + 1)
                    };
                }
                rows.start += band.len();
            }
        }
    }

    /// Computes the staged band's `pixels`, for the block of a group from `first_column` on.
    #[inline(always)]
    unsafe fn sweep_block(
        &self,
        simd: S,
        call: &Call<'_>,
        group: usize,
        first_column: usize,
        pixels: Range<usize>,
    ) {
        let Header {
            conv: header,
            geometry,
        } = &self.0.0;
        let (lanes, pitch) = (S::i32s::LEN, geometry.groups * geometry.channels);
        let input_offset = if DEPTHWISE {
            4 * first_column * lanes
        } else {
            group * header.group_channels() * 4 / S::DEPTH
        };
        let mut sums = MaybeUninit::<[S::i32s; BATCH_SUMS]>::uninit();
        let sums = sums.as_mut_ptr().cast::<S::i32s>();
        // SAFETY: as in `convolve`. Only real channels of the band's pixels are stored.
        unsafe {
            let table =
                slice::from_raw_parts(call.packed.cast::<u32>(), geometry.words() + pixels.len());
            let (words, mut offsets) = table.split_at_unchecked(geometry.words());
            let columns = call.packed.add(geometry.table_bytes()).cast::<i32>();
            let block = Block {
                staged: call.scratch.add(input_offset),
                words,
                packed: columns
                    .add((group * geometry.columns + first_column) * geometry.column_lanes::<S>()),
                columns: S::TILE_VECTORS.min(geometry.columns - first_column),
            };
            let rescales = block.packed.add((1 + words.len()) * block.columns * lanes);
            let mut index = pixels.start * pitch + group * geometry.channels + first_column * lanes;
            let (output, residual) = (
                call.operand::<i8>(call.operands.len() - 1),
                call.operand::<i8>(ConvHeader::RESIDUAL),
            );
            while !offsets.is_empty() {
                let mut done = 0;
                while done < offsets.len() && done * block.columns + TILE_SUMS <= BATCH_SUMS {
                    done += block.multiply::<S, DEPTHWISE>(
                        simd,
                        offsets.get_unchecked(done..),
                        sums.add(done * block.columns),
                    );
                }
                let batch = Batch {
                    sums,
                    rescales,
                    columns: block.columns,
                    pixels: done,
                    channels: (block.columns * lanes).min(geometry.channels - first_column * lanes),
                    output: output.add(index),
                    residual: residual.add(index),
                    pitch,
                };
                batch.finish(simd, header);
                (offsets, index) = (offsets.get_unchecked(done..), index + done * pitch);
            }
        }
    }
}

// SAFETY: `accepts` bounds the operands, proves the instruction set, and compares the
// geometry and the offsets with those that follow from the header.
unsafe impl<S: Int8Isa, const DEPTHWISE: bool> Kernel for Banded<S, DEPTHWISE> {
    const PATH: &'static str = if DEPTHWISE {
        "tensorplan_cpu::int8::Depthwise"
    } else {
        "tensorplan_cpu::int8::Conv"
    };
    const PACKED_ALIGNMENT: usize = 64;

    fn select(problem: &Problem<'_>) -> Option<Self> {
        let mut conv = ConvHeader::packable(problem)?;
        // Work divides by rows, so make many.
        conv.sweep.stand_upright();
        if conv.sweep.is_pointwise() {
            conv.sweep.regroup(1);
            conv.sweep.regroup(geometry::fold::<S>(&conv, DEPTHWISE));
        }
        Some(Self::new(Kind(Header {
            conv,
            geometry: Self::geometry(&conv)?,
        })))
    }

    fn needs(&self) -> Needs {
        let Header { conv, geometry } = &self.0.0;
        let columns = geometry.groups * geometry.columns;
        let packed = geometry.table_bytes() + 4 * columns * geometry.column_lanes::<S>();
        let vectors = conv.sweep.output_rows() * geometry.width * columns;
        // A lone pixel waits on memory for every vector of weights.
        let per_word = if DEPTHWISE || vectors == columns {
            3
        } else {
            1
        };
        Needs {
            extent: geometry.splits * conv.sweep.output_rows(),
            cost: vectors.saturating_mul(per_word * geometry.words() + 8),
            ..conv.packed_needs(packed, geometry.band_bytes + geometry.spare_bytes)
        }
    }

    fn pack(&mut self, _: &Problem<'_>, values: &[&[u8]], packed: &mut [u8]) {
        let Header { conv, geometry } = &mut self.0.0;
        let filters = Filters::new(conv, values);
        conv.tier = filters.tier();
        pack::<S>(conv, geometry, DEPTHWISE, &filters, packed);
    }

    fn accepts(&self, packed: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        let Header { conv, geometry } = &self.0.0;
        conv.fits(inputs, outputs)
            && Self::geometry(conv) == Some(*geometry)
            && packed.len() >= geometry.table_bytes()
            && geometry
                .offsets(conv, DEPTHWISE)
                .zip(packed.as_chunks().0)
                .all(|(offset, entry)| offset.to_ne_bytes() == *entry)
    }

    unsafe fn run(&self, call: &Call<'_>, mut range: Range<usize>) -> Result<()> {
        let Header { conv, geometry } = &self.0.0;
        let rows = conv.sweep.output_rows();
        let all_blocks = 0..geometry.groups * geometry.columns.div_ceil(S::TILE_VECTORS);
        while !range.is_empty() {
            // Take whole splits together, so that they share the staging of each band.
            let (split, top) = (range.start / rows, range.start % rows);
            let (splits, bottom) = if top == 0 && range.len() >= rows {
                (range.len() / rows, rows)
            } else {
                (1, rows.min(top + range.len()))
            };
            let blocks = if geometry.splits == 1 {
                all_blocks.clone()
            } else {
                split..split + splits
            };
            // SAFETY: the header was accepted, on this processor.
            unsafe {
                let simd = S::assume();
                simd.vectorize(
                    #[inline(always)]
                    || self.convolve(simd, call, top..bottom, blocks),
                );
            }
            range.start += splits * (bottom - top);
        }
        Ok(())
    }
}
