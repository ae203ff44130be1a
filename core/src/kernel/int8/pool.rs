//! Average and max pooling of int8 images.

use super::Sweep;
use crate::Result;
use crate::descriptor::{Descriptor, PoolKind, Quantized};
use crate::fixed_point::OutputRange;
use crate::kernel::{Call, Kernel, Needs, Problem, Room};
use bytemuck::{Pod, Zeroable};
use core::ops::Range;

/// The pool. A unit of work is an output row.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Pool {
    sweep: Sweep,
    output: OutputRange,
    averages: u32,
}

/// The part of one window that is not padding, along the height and the width.
struct Patch {
    corner: *const i8,
    counts: [usize; 2],
    steps: [usize; 2],
}

impl Patch {
    /// Combines the patch's elements for `N` channels from `channel` on.
    #[inline(always)]
    unsafe fn fold<const N: usize>(
        &self,
        channel: usize,
        start: i32,
        combine: impl Fn(i32, i32) -> i32,
    ) -> [i32; N] {
        let mut totals = [start; N];
        for row in 0..self.counts[0] {
            for column in 0..self.counts[1] {
                let offset = row * self.steps[0] + column * self.steps[1] + channel;
                // SAFETY: the caller passes channels that the image has.
                let pixel = unsafe { &*self.corner.add(offset).cast::<[i8; N]>() };
                for (total, &element) in totals.iter_mut().zip(pixel) {
                    *total = combine(*total, element.into());
                }
            }
        }
        totals
    }
}

impl Pool {
    #[inline(always)]
    unsafe fn pool_rows(&self, call: &Call<'_>, range: Range<usize>) {
        let Sweep { rows, columns, .. } = &self.sweep;
        let (channels, pitch) = (self.sweep.channels(), self.sweep.row_elements());
        for row in range {
            let (top, height) = rows.clipped(row % rows.output());
            let top = row / rows.output() * rows.input() + top;
            for x in 0..columns.output() {
                let (left, width) = columns.clipped(x);
                // SAFETY: the clipped window lies within the image, and the pixel in the output.
                unsafe {
                    let patch = Patch {
                        corner: call
                            .operand::<i8>(0)
                            .wrapping_add(top * pitch + left * channels),
                        counts: [height, width],
                        steps: [rows.dilation() * pitch, columns.dilation() * channels],
                    };
                    let pixel = call
                        .operand::<i8>(1)
                        .add((row * columns.output() + x) * channels);
                    let done = self.pool_channels::<4>(&patch, pixel, 0);
                    self.pool_channels::<1>(&patch, pixel, done);
                }
            }
        }
    }

    /// Pools whole blocks of `N` channels from `channel` on, and returns the first one left.
    #[inline(always)]
    unsafe fn pool_channels<const N: usize>(
        &self,
        patch: &Patch,
        pixel: *mut i8,
        mut channel: usize,
    ) -> usize {
        let count = (patch.counts[0] * patch.counts[1]).clamp(1, i32::MAX as usize) as u32;
        while channel + N <= self.sweep.channels() {
            // SAFETY: the block lies within the channels.
            unsafe {
                let results = if self.averages != 0 {
                    let mut sums = patch.fold::<N>(channel, 0, i32::wrapping_add);
                    for sum in &mut sums {
                        let mean = (sum.unsigned_abs() + count / 2) / count;
                        *sum = (mean as i32).wrapping_mul(sum.signum());
                    }
                    sums
                } else {
                    patch.fold::<N>(channel, i8::MIN.into(), i32::max)
                };
                for (lane, result) in results.into_iter().enumerate() {
                    *pixel.add(channel + lane) = self.output.clamp(result);
                }
            }
            channel += N;
        }
        channel
    }
}

// SAFETY: `accepts` bounds both operands, and each output row is written from its own range.
unsafe impl Kernel for Pool {
    const PATH: &'static str = "tensorplan_core::kernel::int8::Pool";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        let Descriptor::Quantized(Quantized::Pool(pool)) = problem.descriptor else {
            return None;
        };
        let mut sweep = Sweep::new(&pool.window, problem.layouts[0].shape())?;
        sweep.is_sound(sweep.channels()).then(|| {
            sweep.stand_upright();
            Self {
                sweep,
                output: pool.output,
                averages: (pool.kind == PoolKind::Average).into(),
            }
        })
    }

    fn needs(&self) -> Needs {
        let outputs = self.sweep.output_pixels() * self.sweep.channels();
        Needs {
            extent: self.sweep.output_rows(),
            cost: outputs.saturating_mul(3 * self.sweep.taps() + 8),
            ..Needs::default()
        }
    }

    fn accepts(&self, _: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        let ([input], [output]) = (inputs, outputs) else {
            return false;
        };
        self.sweep.is_sound(self.sweep.channels())
            && input.holds::<i8>(self.sweep.input_elements())
            && output.holds::<i8>(self.sweep.output_pixels() * self.sweep.channels())
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        // SAFETY: the same contract.
        unsafe { self.pool_rows(call, range) };
        Ok(())
    }
}
