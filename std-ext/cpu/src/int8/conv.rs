//! The convolution and the depthwise convolution, which walk their bands alike.

use super::addition::Addition;
use super::geometry::{self, Geometry};
use super::packing::Layer;

use super::runs::Runs;
use super::staging::Stager;
use super::tile::{Block, Pixels};
use crate::arch::{Int8Isa, On, load};
use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use std::{ops::Range, slice};
use tensorplan_core::Result;
use tensorplan_core::kernel::int8::ConvHeader;
use tensorplan_core::kernel::{Call, Kernel, Needs, Problem, Room};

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
    layer: Layer,
    residual: Addition,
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
        let Layer { conv, geometry, .. } = &self.0.0.layer;
        let (height, image_elements) = (
            conv.sweep.rows.output(),
            conv.sweep.rows.input() * conv.sweep.row_elements(),
        );
        // SAFETY: the operands and the scratch are as `needs` and `accepts` ask.
        unsafe {
            let stager = Stager::new(simd, conv, geometry, call.scratch);
            while !rows.is_empty() {
                let (image, top) = divide(rows.start, height);
                let band = top..top + rows.len().min(geometry.band_rows).min(height - top);
                let image = call.operand::<i8>(0).add(image * image_elements);
                stager.stage::<DEPTHWISE>(image, band.clone());
                let pixels =
                    rows.start * geometry.width..(rows.start + band.len()) * geometry.width;
                for block in blocks.clone() {
                    let (group, block) = divide(block, geometry.blocks);
                    self.sweep_block(simd, call, group, block * S::TILE_VECTORS, pixels.clone());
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
        let Header { layer, residual } = &self.0.0;
        let Layer { conv, geometry, .. } = layer;
        let (lanes, pitch) = (S::i32s::LEN, geometry.groups * geometry.channels);
        let input_offset = match DEPTHWISE {
            true => 4 * first_column * lanes,
            false if group == 0 => 0,
            false => group * conv.group_channels() * 4 / S::DEPTH,
        };
        let columns = S::TILE_VECTORS.min(geometry.columns - first_column);
        let channels = (columns * lanes).min(geometry.channels - first_column * lanes);
        let index = pixels.start * pitch + group * geometry.channels + first_column * lanes;
        // SAFETY: as in `convolve`. Only real channels of the band's pixels reach the output.
        unsafe {
            let block = Block::new::<S>(
                layer,
                call.packed,
                call.scratch.add(input_offset),
                group,
                first_column,
            );
            let offsets = slice::from_raw_parts(
                call.packed.cast::<u32>().add(geometry.words()),
                geometry.table_pixels(),
            );
            let output = call.operand::<i8>(call.operands.len() - 1).add(index);

            // Tiles store straight to the output where each store is one run of it.
            let is_direct = conv.residual().is_none()
                && channels == columns * lanes
                && (columns == 4 || channels == pitch);
            let direct = if is_direct {
                pixels.len() & !(block.granule() - 1)
            } else {
                0
            };
            let step = if columns == 4 { pitch } else { 4 * lanes };
            let first = offsets.get_unchecked(..direct);
            block.compute::<S, DEPTHWISE>(
                simd,
                &mut Pixels {
                    offsets: first,
                    target: output,
                    step,
                },
            );
            if direct == pixels.len() {
                return;
            }

            let end = (pixels.len() + block.granule() - 1) & !(block.granule() - 1);
            let (offsets, results) = (
                offsets.get_unchecked(direct..end),
                call.scratch.add(geometry.band_bytes).cast(),
            );
            block.compute::<S, DEPTHWISE>(
                simd,
                &mut Pixels {
                    offsets,
                    target: results,
                    step: 4 * lanes,
                },
            );
            let (count, output) = (pixels.len() - direct, output.add(direct * pitch));
            let left_pitch = columns * lanes;
            if conv.residual().is_none() {
                return copy_pixels(
                    simd,
                    [(results, left_pitch), (output, pitch)],
                    count,
                    channels,
                );
            }
            // Whole pixels are closed up, so that the add fills its vectors.
            let left_pitch = if channels == pitch && pitch < left_pitch {
                copy_pixels(
                    simd,
                    [(results, left_pitch), (results, pitch)],
                    count,
                    channels,
                );
                pitch
            } else {
                left_pitch
            };
            let right = call.operand::<i8>(ConvHeader::RESIDUAL).add(index);
            residual.run(
                simd,
                &Runs {
                    left: results,
                    right,
                    output,
                    count,
                    length: channels,
                    left_pitch,
                    pitch,
                },
            );
        }
    }
}

/// Copies the first `channels` of each pixel. Each side is an address and a pitch, and a whole
/// vector must be readable at each source.
#[inline(always)]
unsafe fn copy_pixels<S: Int8Isa>(
    simd: S,
    [source, target]: [(*mut i8, usize); 2],
    count: usize,
    channels: usize,
) {
    for pixel in 0..count {
        // SAFETY: the caller has the pixels.
        unsafe {
            simd.store_first(
                load(simd, source.0.add(pixel * source.1)),
                target.0.add(pixel * target.1),
                channels,
            )
        };
    }
}

/// The quotient and the remainder. A small layer would notice the time of a division.
#[inline(always)]
fn divide(dividend: usize, divisor: usize) -> (usize, usize) {
    if dividend < divisor {
        (0, dividend)
    } else {
        (dividend / divisor, dividend % divisor)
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
            conv.sweep.regroup(geometry::fold::<S>(
                &conv,
                DEPTHWISE,
                conv.sweep.output_pixels(),
            ));
        }
        Some(Self::new(Kind(Header {
            layer: Layer::new(conv, Self::geometry(&conv)?),
            residual: Addition::zeroed(),
        })))
    }

    fn needs(&self) -> Needs {
        let Layer { conv, geometry, .. } = &self.0.0.layer;
        let columns = geometry.groups * geometry.columns;

        let results = geometry.table_pixels() * S::TILE_VECTORS * S::i32s::LEN + S::i8s::LEN;
        let vectors = conv.sweep.output_rows() * geometry.width * columns;
        let per_word = if DEPTHWISE { 3 } else { 1 };
        Needs {
            extent: geometry.splits * conv.sweep.output_rows(),
            cost: vectors.saturating_mul(per_word * geometry.words() + 8),
            ..conv.packed_needs(geometry.packed_bytes::<S>(), geometry.band_bytes + results)
        }
    }

    fn pack(&mut self, _: &Problem<'_>, values: &[&[u8]], packed: &mut [u8]) {
        let Header { layer, residual } = &mut self.0.0;
        layer.pack::<S>(DEPTHWISE, values, packed);
        let conv = &layer.conv;
        if let Some(addition) = conv.residual() {
            *residual = Addition::new(*addition.definition(), conv.output_elements());
        }
    }

    fn accepts(&self, packed: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        self.0
            .0
            .layer
            .accepts(Self::geometry, DEPTHWISE, packed, [inputs, outputs])
    }

    unsafe fn run(&self, call: &Call<'_>, mut range: Range<usize>) -> Result<()> {
        let Layer { conv, geometry, .. } = &self.0.0.layer;
        let rows = conv.sweep.output_rows();
        while !range.is_empty() {
            // Take whole splits together, so that they share the staging of each band.
            let (split, top) = divide(range.start, rows);
            let (splits, bottom) = match (top, range.len()) {
                (0, length) if length == geometry.splits * rows => (geometry.splits, rows),
                (0, length) if length >= rows => (length / rows, rows),
                (_, length) => (1, rows.min(top + length)),
            };
            let blocks = if geometry.splits == 1 {
                0..geometry.groups * geometry.blocks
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
