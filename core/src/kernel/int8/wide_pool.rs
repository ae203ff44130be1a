//! Pools of 16-bit images, and means that round as those of unsigned images do.

use super::Sweep;
use super::elements::{BLOCK, Width, filled};
use crate::Result;
use crate::descriptor::{Descriptor, PoolKind, Quantized, Requantization};
use crate::fixed_point::Multiplier;
use crate::kernel::{Call, Kernel, Needs, Problem, Room};
use bytemuck::{Pod, Zeroable};
use core::{mem::MaybeUninit, ops::Range};

/// The pool. A unit of work is an output row.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct WidePool {
    sweep: Sweep,
    /// It takes the offset off again.
    output: Requantization,
    averages: u32,
    width: Width,
}

impl WidePool {
    /// [`Kernel::run`], for a backend to compile with its own vector instructions.
    ///
    /// # Safety
    ///
    /// As for [`Kernel::run`].
    #[inline(always)]
    pub unsafe fn run_inline(&self, call: &Call<'_>, range: Range<usize>) {
        let (Sweep { rows, columns, .. }, block) =
            (&self.sweep, &mut [MaybeUninit::uninit(); BLOCK]);
        let (channels, offset) = (self.sweep.channels(), self.output.zero_point.wrapping_neg());
        for pixel in range.start * columns.output()..range.end * columns.output() {
            let (row, (left, width)) = (
                pixel / columns.output(),
                columns.clipped(pixel % columns.output()),
            );
            let (top, height) = rows.clipped(row % rows.output());
            let (top, count) = (
                row / rows.output() * rows.input() + top,
                (height * width).clamp(1, i32::MAX as usize) as i32,
            );
            for start in (0..channels).step_by(BLOCK) {
                let first = if self.averages != 0 {
                    offset.wrapping_mul(count)
                } else {
                    i16::MIN.into()
                };
                let totals = filled(block, BLOCK.min(channels - start), first);
                // SAFETY: the clipped window lies within the image, and the pixel in the output.
                unsafe {
                    for y in (0..height).map(|tap| top + tap * rows.dilation()) {
                        for x in (0..width).map(|tap| left + tap * columns.dilation()) {
                            let (image, at) = (
                                call.operand(0),
                                (y * columns.input() + x) * channels + start,
                            );
                            if self.averages != 0 {
                                self.width.zip(image, at, &mut *totals, |total, element| {
                                    *total = total.wrapping_add(element)
                                });
                            } else {
                                self.width.zip(image, at, &mut *totals, |total, element| {
                                    *total = element.max(*total)
                                });
                            }
                        }
                    }
                    for total in totals.iter_mut().filter(|_| self.averages != 0) {
                        *total = total.wrapping_add(count / 2 * total.signum()) / count;
                    }
                    self.width.finish(
                        call.operand(1),
                        pixel * channels + start,
                        totals,
                        self.output,
                    );
                }
            }
        }
    }
}

// SAFETY: `accepts` bounds both operands, and each output row is written from its own range.
unsafe impl Kernel for WidePool {
    const PATH: &'static str = "tensorplan_core::kernel::int8::WidePool";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        let Descriptor::Quantized(Quantized::WidePool(pool)) = *problem.descriptor else {
            return None;
        };
        let (sweep, averages) = (
            Sweep::new(&pool.window, problem.layouts[0].shape())?,
            pool.kind == PoolKind::Average,
        );
        sweep.is_sound(sweep.channels()).then(|| Self {
            sweep,
            output: Requantization {
                multiplier: Multiplier::from_real(1.0),
                zero_point: if averages { -i32::from(pool.offset) } else { 0 },
                bounds: pool.bounds.map(i32::from),
            },
            averages: averages.into(),
            width: Width::of(&problem.layouts[0]),
        })
    }

    fn needs(&self) -> Needs {
        let outputs = self.sweep.output_pixels() * self.sweep.channels();
        Needs {
            extent: self.sweep.output_rows(),
            cost: outputs.saturating_mul(self.sweep.taps() + 8),
            ..Needs::default()
        }
    }

    fn accepts(&self, _: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        let ([input], [output]) = (inputs, outputs) else {
            return false;
        };
        self.sweep.is_sound(self.sweep.channels())
            && self.width.fits(input, self.sweep.input_elements())
            && self
                .width
                .fits(output, self.sweep.output_pixels() * self.sweep.channels())
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        // SAFETY: the same contract.
        unsafe { self.run_inline(call, range) };
        Ok(())
    }
}
