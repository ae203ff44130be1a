//! Average and max pools, a vector of channels at a time.

use super::requantize::clamp;
use crate::arch::{Int8Isa, On};
use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use std::ops::Range;
use tensorplan_core::Result;
use tensorplan_core::descriptor::{Descriptor, PoolKind, Quantized};
use tensorplan_core::fixed_point::OutputRange;
use tensorplan_core::kernel::int8::{AxisSweep, Sweep};
use tensorplan_core::kernel::{Call, Kernel, Needs, Problem, Room};

/// Up to here a sum is exact in `f32`, and its quotient truncates as the true one does.
const MOST_TAPS: usize = 1 << 16;

/// So many bytes always sum to an `i16`.
const SHORT_RUN: usize = 256;

/// A unit of work is an output row.
pub type Pool<S> = On<S, Header>;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    sweep: Sweep,
    output: OutputRange,
    averages: u32,
}

/// The part of a window that is not padding, for one vector of channels.
struct Patch {
    image: *const i8,
    /// The elements from `image` to the end of the input. Loads may take other pixels' too.
    available: usize,
    counts: [usize; 2],
    steps: [usize; 2],
}

impl Patch {
    #[inline(always)]
    unsafe fn for_each<S: Int8Isa>(&self, simd: S, mut visit: impl FnMut(S::i8s)) {
        for row in 0..self.counts[0] {
            for column in 0..self.counts[1] {
                let at = row * self.steps[0] + column * self.steps[1];
                // SAFETY: the patch lies within the input.
                visit(unsafe { simd.load_first(self.image.add(at), self.available - at) });
            }
        }
    }

    #[inline(always)]
    unsafe fn greatest<S: Int8Isa>(&self, simd: S) -> S::i8s {
        let mut greatest = S::i8s::splat(simd, i8::MIN);
        // SAFETY: the caller's promise.
        unsafe {
            self.for_each(
                simd,
                #[inline(always)]
                |tap| greatest = greatest.max(tap),
            )
        };
        greatest
    }

    /// Rounded half away from zero.
    #[inline(always)]
    unsafe fn mean<S: Int8Isa>(&self, simd: S) -> S::i8s {
        let (mut sums, zero) = ([S::i32s::splat(simd, 0); 4], S::i16s::splat(simd, 0));
        let (mut short, mut pending) = ([zero; 2], 0);
        // SAFETY: the caller's promise.
        unsafe {
            self.for_each(
                simd,
                #[inline(always)]
                |tap| {
                    if pending == SHORT_RUN {
                        (sums, short, pending) = (carry::<S>(sums, short), [zero; 2], 0);
                    }
                    let (low, high) = tap.widen();
                    (short, pending) = ([short[0] + low, short[1] + high], pending + 1);
                },
            );
        }
        let (mut sums, count) = (
            carry::<S>(sums, short),
            (self.counts[0] * self.counts[1]).max(1),
        );
        for sum in &mut sums {
            let real = sum.to_float::<S::f32s>();
            let half = S::f32s::splat(simd, (count / 2) as f32).copysign(real);
            *sum = ((real + half) / count as f32).to_int();
        }
        simd.in_order(simd.pack(sums))
    }
}

#[inline(always)]
fn carry<S: Int8Isa>(sums: [S::i32s; 4], [low, high]: [S::i16s; 2]) -> [S::i32s; 4] {
    let ((a, b), (c, d)) = (low.widen(), high.widen());
    [sums[0] + a, sums[1] + b, sums[2] + c, sums[3] + d]
}

/// [`AxisSweep::clipped`], without its divisions where the taps are adjacent.
#[inline(always)]
fn clipped(axis: &AxisSweep, position: usize) -> (usize, usize) {
    if axis.dilation() > 1 {
        return axis.clipped(position);
    }
    let (start, interior) = (position * axis.stride(), axis.interior());
    let taps = start.max(interior.start)..interior.end.min(start + axis.size());
    (taps.start - interior.start, taps.len())
}

impl Header {
    fn is_sound(&self) -> bool {
        self.sweep.is_sound(self.sweep.channels()) && self.sweep.taps() <= MOST_TAPS
    }

    #[inline(always)]
    unsafe fn pool_row<S: Int8Isa, const AVERAGES: bool>(
        &self,
        simd: S,
        [input, output]: [*mut i8; 2],
        image: usize,
        y: usize,
    ) {
        let Sweep { rows, columns, .. } = &self.sweep;
        let (channels, pitch) = (self.sweep.channels(), self.sweep.row_elements());
        let (top, height) = clipped(rows, y);
        let (top, row) = (image * rows.input() + top, image * rows.output() + y);
        for x in 0..columns.output() {
            let (left, width) = clipped(columns, x);
            for channel in (0..channels).step_by(S::i8s::LEN) {
                let corner = top * pitch + left * channels + channel;
                let patch = Patch {
                    image: input.wrapping_add(corner),
                    available: self.sweep.input_elements().wrapping_sub(corner),
                    counts: [height, width],
                    steps: [rows.dilation() * pitch, columns.dilation() * channels],
                };
                // SAFETY: the clipped window lies within the image, and the pixel in the output.
                unsafe {
                    let result = if AVERAGES {
                        patch.mean(simd)
                    } else {
                        patch.greatest(simd)
                    };
                    let target = output.add((row * columns.output() + x) * channels + channel);
                    simd.store_first(clamp::<S>(result, self.output), target, channels - channel);
                }
            }
        }
    }
}

// SAFETY: `accepts` bounds both operands and proves the instruction set, and each output row is
// written from its own range.
unsafe impl<S: Int8Isa> Kernel for Pool<S> {
    const PATH: &'static str = "tensorplan_cpu::int8::Pool";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        let Descriptor::Quantized(Quantized::Pool(pool)) = problem.descriptor else {
            return None;
        };
        let sweep = Sweep::new(&pool.window, problem.layouts[0].shape())?;
        let averages = (pool.kind == PoolKind::Average).into();
        let mut header = Some(Header {
            sweep,
            output: pool.output,
            averages,
        })
        .filter(Header::is_sound)?;
        header.sweep.stand_upright();
        Some(Self::new(header))
    }

    fn needs(&self) -> Needs {
        let sweep = &self.0.sweep;
        let vectors = sweep.output_pixels() * sweep.channels().div_ceil(S::i8s::LEN);
        Needs {
            extent: sweep.output_rows(),
            cost: vectors.saturating_mul(4 * sweep.taps() + 16),
            ..Needs::default()
        }
    }

    fn accepts(&self, _: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        let ([input], [output], sweep) = (inputs, outputs, &self.0.sweep) else {
            return false;
        };
        S::detect().is_some()
            && self.0.is_sound()
            && input.holds::<i8>(sweep.input_elements())
            && output.holds::<i8>(sweep.output_pixels() * sweep.channels())
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        // SAFETY: the header was accepted, on this processor.
        unsafe {
            let simd = S::assume();
            simd.vectorize(
                #[inline(always)]
                || {
                    let (header, operands) = (self.0, [call.operand(0), call.operand(1)]);
                    let height = header.sweep.rows.output();
                    let (mut image, mut y) = (range.start / height, range.start % height);
                    for _ in range {
                        match header.averages {
                            0 => header.pool_row::<S, false>(simd, operands, image, y),
                            _ => header.pool_row::<S, true>(simd, operands, image, y),
                        }
                        (image, y) = if y + 1 == height {
                            (image + 1, 0)
                        } else {
                            (image, y + 1)
                        };
                    }
                },
            );
        }
        Ok(())
    }
}
