//! The add of two tensors.

use super::addition::Addition;
use super::runs::Runs;
use crate::arch::{Int8Isa, On};
use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use std::ops::Range;
use tensorplan_core::Result;
use tensorplan_core::kernel::{Call, Kernel, Needs, Problem, Room, int8};

/// The core's kernel, with a vector loop.
pub type Add<S> = On<S, Header>;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    plain: int8::Add,
    addition: Addition,
}

// SAFETY: it touches what the core's kernel does, and `accepts` proves the instruction set.
unsafe impl<S: Int8Isa> Kernel for Add<S> {
    const PATH: &'static str = "tensorplan_cpu::int8::Add";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        Some(Self::new(Header {
            plain: int8::Add::select(problem)?,
            addition: Addition::zeroed(),
        }))
    }

    fn needs(&self) -> Needs {
        let needs = self.0.plain.needs();
        Needs {
            cost: needs.cost / (2 * S::i32s::LEN),
            ..needs
        }
    }

    fn pack(&mut self, problem: &Problem<'_>, _: &[&[u8]], _: &mut [u8]) {
        let definition = *self.0.plain.addition.definition();
        self.0.addition = Addition::new(definition, problem.layouts[0].elements());
    }

    fn accepts(&self, packed: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        S::detect().is_some() && self.0.plain.accepts(packed, inputs, outputs)
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        let elements = self.0.plain.elements_of(range);
        // SAFETY: the elements lie within all three operands, and the header was accepted here.
        unsafe {
            let [left, right, output] =
                [0, 1, 2].map(|at| call.operand::<i8>(at).add(elements.start));
            let runs = Runs::one(left, right, output, elements.len());
            self.0.addition.run(S::assume(), &runs);
        }
        Ok(())
    }
}
