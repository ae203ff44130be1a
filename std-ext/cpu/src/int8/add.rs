//! The add of two tensors.

use super::requantize;
use crate::arch::{Int8Isa, On};
use fearless_simd::prelude::*;
use std::ops::Range;
use tensorplan_core::Result;
use tensorplan_core::kernel::{Call, Kernel, Needs, Problem, Room, int8};

/// The core's kernel, with a vector loop for its short form.
pub type Add<S> = On<S, int8::Add>;

// SAFETY: it touches what the core's kernel does, and `accepts` proves the instruction set.
unsafe impl<S: Int8Isa> Kernel for Add<S> {
    const PATH: &'static str = "tensorplan_cpu::int8::Add";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        int8::Add::select(problem).map(Self::new)
    }

    fn needs(&self) -> Needs {
        let needs = self.0.needs();
        Needs {
            cost: needs.cost / S::i32s::LEN,
            ..needs
        }
    }

    fn accepts(&self, packed: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        S::detect().is_some() && self.0.accepts(packed, inputs, outputs)
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        let addition = self.0.addition;
        // SAFETY: the elements lie within all three operands.
        unsafe {
            let Some((proved, [coarse, fine])) =
                addition.proved(call.operand::<i8>(0), call.operand(1))
            else {
                return self.0.run(call, range);
            };
            let (simd, elements, output) = (
                S::assume(),
                self.0.elements_of(range),
                call.operand::<i8>(2),
            );
            simd.vectorize(
                #[inline(always)]
                || {
                    let (proved, range) = (*proved, addition.definition().output);
                    let (lanes, mut at) = (S::i32s::LEN, elements.start);
                    while at + 4 * lanes <= elements.end {
                        let mut inputs = [[S::i32s::splat(simd, 0); 4]; 2];
                        for (vectors, input) in inputs.iter_mut().zip([coarse, fine]) {
                            for (index, vector) in vectors.iter_mut().enumerate() {
                                *vector = simd.load_bytes(input.add(at + index * lanes), lanes);
                            }
                        }
                        simd.store_four(
                            requantize::add(simd, &proved, range, inputs),
                            [output.add(at), output.add(at + 2 * lanes)],
                        );
                        at += 4 * lanes;
                    }
                    for at in (at..elements.end).step_by(lanes) {
                        let count = lanes.min(elements.end - at);
                        let inputs = [
                            [simd.load_bytes(coarse.add(at), count)],
                            [simd.load_bytes(fine.add(at), count)],
                        ];
                        simd.store_bytes(
                            requantize::add(simd, &proved, range, inputs)[0],
                            output.add(at),
                            count,
                        );
                    }
                },
            );
        }
        Ok(())
    }
}
