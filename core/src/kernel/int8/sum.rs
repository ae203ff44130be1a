//! Sums and means of quantised tensors.

use super::elements::{BLOCK, Width, filled};
use super::is_sound_product;
use crate::Result;
use crate::descriptor::{Descriptor, Quantized, QuantizedSum};
use crate::kernel::{Call, Kernel, Needs, Problem, Room};
use bytemuck::{Pod, Zeroable};
use core::{mem::MaybeUninit, ops::Range};

/// The sum. A unit of work is an index of the outer axis.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Sum {
    definition: QuantizedSum,
    /// Of the input.
    shape: [u32; 3],
    input: Width,
    output: Width,
}

impl Sum {
    fn shape(&self) -> [usize; 3] {
        self.shape.map(|size| size as usize)
    }

    /// [`Kernel::run`], for a backend to compile with its own vector instructions.
    ///
    /// # Safety
    ///
    /// As for [`Kernel::run`].
    #[inline(always)]
    pub unsafe fn run_inline(&self, call: &Call<'_>, range: Range<usize>) {
        let ([_, count, inner], block) = (self.shape(), &mut [MaybeUninit::uninit(); BLOCK]);
        let offset = self
            .definition
            .zero_point
            .wrapping_mul(count as i32)
            .wrapping_neg();
        for outer in range {
            for start in (0..inner).step_by(BLOCK) {
                let sums = filled(block, BLOCK.min(inner - start), offset);
                // SAFETY: these elements lie within this index of the outer axis.
                unsafe {
                    if inner == 1 {
                        let add = |_, element| sums[0] = sums[0].wrapping_add(element);
                        self.input
                            .zip(call.operand(0), outer * count, 0..count, add);
                    } else {
                        for row in outer * count..(outer + 1) * count {
                            self.input.zip(
                                call.operand(0),
                                row * inner + start,
                                &mut *sums,
                                |sum, element| *sum = sum.wrapping_add(element),
                            );
                        }
                    }
                    self.output.finish(
                        call.operand(1),
                        outer * inner + start,
                        sums,
                        self.definition.output,
                    );
                }
            }
        }
    }
}

// SAFETY: `accepts` bounds both operands, and each row of the output is written by its own unit.
unsafe impl Kernel for Sum {
    const PATH: &'static str = "tensorplan_core::kernel::int8::Sum";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        let (&Descriptor::Quantized(Quantized::Sum(definition)), [input, output]) =
            (problem.descriptor, problem.layouts)
        else {
            return None;
        };
        let size = |axis: usize| u32::try_from(input.shape()[axis]).ok();
        Some(Self {
            definition,
            shape: [size(0)?, size(1)?, size(2)?],
            input: Width::of(input),
            output: Width::of(output),
        })
        .filter(|kernel| is_sound_product(kernel.shape()))
    }

    fn needs(&self) -> Needs {
        Needs {
            extent: self.shape()[0],
            cost: self.shape().iter().product(),
            ..Needs::default()
        }
    }

    fn accepts(&self, _: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        let (([input], [output]), [outer, count, inner]) = ((inputs, outputs), self.shape()) else {
            return false;
        };
        is_sound_product([outer, count, inner])
            && self.input.fits(input, outer * count * inner)
            && self.output.fits(output, outer * inner)
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        // SAFETY: the same contract.
        unsafe { self.run_inline(call, range) };
        Ok(())
    }
}
