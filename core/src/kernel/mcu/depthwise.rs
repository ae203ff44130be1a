//! The depthwise convolution: four channels at a time, two taps per multiply.

use super::loops::{self, Strip};
use super::output::{Destination, clamp};
use super::windows::{Reading, Windows};
use crate::Result;
use crate::kernel::int8::{ConvHeader, Filters, Rescale, Segments, Tier};
use crate::kernel::{Call, Kernel, Needs, Problem, Room};
use bytemuck::{Pod, Zeroable};
use core::ops::Range;

/// The channels of a block.
const BLOCK: usize = 4;

/// The depthwise convolution. A unit of work is an output row. A depth multiplier
/// repeats the input channels as rows are staged.
///
/// The packed bytes are the rescales, and then for each block four biases and the
/// weights as `i16`: per pair of taps `[a₀ a₁ b₀ b₁ c₀ c₁ d₀ d₁]`, and for a last
/// odd tap `[a b c d]`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(transparent)]
pub struct Depthwise(ConvHeader);

impl Depthwise {
    fn reading(&self) -> Reading<'_> {
        let segments = Segments {
            per_row: self.0.sweep.columns.size(),
            length: self.0.filters(),
        };
        Reading::new(&self.0, segments, self.0.group_filters())
    }

    fn blocks(&self) -> usize {
        self.0.filters().div_ceil(BLOCK)
    }

    fn block_words(&self) -> usize {
        BLOCK + 2 * self.0.sweep.taps()
    }

    fn rescale_bytes(&self) -> usize {
        BLOCK * self.blocks() * size_of::<Rescale>()
    }

    /// Whether pixels pass through scratch one by one, on their way to the output.
    fn stages_pixels(&self) -> bool {
        self.0.residual().is_some() || !self.0.filters().is_multiple_of(BLOCK)
    }

    #[inline(always)]
    unsafe fn convolve(&self, strip: &Strip<'_>) {
        // SAFETY: the caller's strip has room for whole blocks.
        unsafe {
            if self.0.tier == Tier::GENERAL {
                self.convolve_general(strip);
            } else {
                loops::depthwise(self.0.tier, strip);
                clamp(
                    self.0.output,
                    strip.output,
                    strip.pixels * BLOCK * strip.blocks,
                );
            }
        }
    }

    #[inline(never)]
    unsafe fn convolve_general(&self, strip: &Strip<'_>) {
        let mut output = strip.output;
        for pixel in 0..strip.pixels {
            for block in 0..strip.blocks {
                // SAFETY: the same memory as for the whole strip, a block at a time.
                unsafe {
                    let offset = strip.offset + pixel * strip.step + BLOCK * block;
                    let weights = strip.weights.add(block * self.block_words());
                    for (lane, &sum) in loops::depthwise_sums(strip.taps, offset, weights)
                        .iter()
                        .enumerate()
                    {
                        *output = (*strip.rescales.add(BLOCK * block + lane))
                            .apply_general(sum, self.0.output);
                        output = output.add(1);
                    }
                }
            }
        }
    }
}

// SAFETY: `fits` bounds the operands, `Reading` makes every tap readable to a whole
// block, and a run writes only the pixels of its rows.
unsafe impl Kernel for Depthwise {
    const PATH: &'static str = "tensorplan_core::kernel::mcu::Depthwise";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        let mut kernel = Self(ConvHeader::packable(problem).filter(ConvHeader::is_depthwise)?);
        // Staging an image of one row would copy all of it.
        if kernel.reading().is_staged() {
            kernel.0.sweep.stand_upright();
        }
        Some(kernel)
    }

    fn needs(&self) -> Needs {
        let packed = self.rescale_bytes() + self.blocks() * self.block_words() * 4;
        let staging = usize::from(self.stages_pixels()) * BLOCK * self.blocks();
        self.0
            .packed_needs(packed, self.reading().scratch_bytes() + staging)
    }

    fn pack(&mut self, _: &Problem<'_>, values: &[&[u8]], packed: &mut [u8]) {
        let filters = Filters::new(&self.0, values);
        self.0.tier = filters.tier();
        let taps = self.0.sweep.taps();
        let (rescales, weights) = packed.split_at_mut(self.rescale_bytes());
        let weights: &mut [i32] = bytemuck::cast_slice_mut(weights);
        for (channel, rescale) in bytemuck::cast_slice_mut(rescales).iter_mut().enumerate() {
            let (filter, lane) = (filters.get(channel, self.0.tier), channel % BLOCK);
            *rescale = filter.rescale;
            let (biases, rest) =
                weights[channel / BLOCK * self.block_words()..].split_at_mut(BLOCK);
            biases[lane] = filter.bias;
            let halves: &mut [i16] = bytemuck::cast_slice_mut(rest);
            for (tap, &weight) in filter.weights.iter().enumerate() {
                let in_pair = if tap / 2 < taps / 2 {
                    2 * lane + tap % 2
                } else {
                    lane
                };
                halves[2 * BLOCK * (tap / 2) + in_pair] = weight.into();
            }
        }
    }

    fn accepts(&self, _: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        self.0.fits(inputs, outputs) && self.0.is_depthwise()
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        let reading = self.reading();
        let (width, filters) = (self.0.sweep.columns.output(), self.0.filters());
        // SAFETY: the operands and the scratch are as `needs` and `accepts` ask.
        unsafe {
            let destination = Destination::new(&self.0, call);
            let mut windows = Windows::new(reading, call.operand(0), call.scratch);
            let staging = call.scratch.add(reading.scratch_bytes()).cast();
            for row in range {
                windows.advance(row);
                let direct = destination
                    .direct(row * width * filters)
                    .filter(|_| !self.stages_pixels());
                let mut strip = Strip {
                    taps: windows.table(),
                    offset: 0,
                    step: reading.pixel_step(),
                    pixels: if direct.is_some() { width } else { 1 },
                    weights: call.packed.add(self.rescale_bytes()).cast(),
                    blocks: self.blocks(),
                    rescales: call.packed.cast(),
                    output: direct.unwrap_or(staging),
                };
                for x in 0..width / strip.pixels {
                    strip.offset = x * strip.step;
                    self.convolve(&strip);
                    if direct.is_none() {
                        destination.deliver(staging, (row * width + x) * filters, filters);
                    }
                }
            }
        }
        Ok(())
    }
}
