//! The table look-up from bytes to bytes, with the table in registers.

use super::runs::Runs;
use crate::arch::{Int8Isa, On, load};
use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use std::ops::Range;
use tensorplan_core::Result;
use tensorplan_core::descriptor::OperandSet;
use tensorplan_core::kernel::{Call, Kernel, Needs, Problem, Room, int8};

/// The elements of a unit of work: a cache line, so that threads share none.
const UNIT: usize = 64;

pub type Lookup<S> = On<S, Header>;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    elements: usize,
}

// SAFETY: `accepts` bounds all three operands and proves the instruction set, and units share
// no elements.
unsafe impl<S: Int8Isa> Kernel for Lookup<S> {
    const PATH: &'static str = "tensorplan_cpu::int8::Lookup";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        let output = int8::Lookup::select(problem).map(|_| problem.layouts[2])?;
        (output.dtype().size() == 1).then(|| {
            Self::new(Header {
                elements: output.elements(),
            })
        })
    }

    fn needs(&self) -> Needs {
        Needs {
            extent: self.0.elements.div_ceil(UNIT),
            cost: self.0.elements / 8,
            in_place: OperandSet::NONE.with(0),
            ..Needs::default()
        }
    }

    fn accepts(&self, _: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        let ([keys, table], [output]) = (inputs, outputs) else {
            return false;
        };
        S::detect().is_some()
            && table.holds::<u8>(256)
            && [keys, output]
                .iter()
                .all(|room| room.holds::<u8>(self.0.elements))
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        let elements = range.start * UNIT..(range.end * UNIT).min(self.0.elements);
        // SAFETY: the elements lie within both operands, and the header was accepted here.
        unsafe {
            let (simd, table) = (S::assume(), call.operand::<i8>(1));
            let [keys, output] = [0, 2].map(|at| call.operand::<i8>(at).add(elements.start));
            let runs = Runs::one(keys, keys, output, elements.len());
            simd.vectorize(
                #[inline(always)]
                || {
                    runs.combine(
                        simd,
                        #[inline(always)]
                        move |keys, _| look_up(simd, table, keys.cast_unsigned()),
                    )
                },
            );
        }
        Ok(())
    }
}

/// Each two vectors of the table answer the keys that fall in them, and give zero for the rest.
#[inline(always)]
unsafe fn look_up<S: Int8Isa>(simd: S, table: *const i8, keys: S::u8s) -> S::i8s {
    let (mut entries, length) = (S::i8s::splat(simd, 0), S::i8s::LEN);
    for first in (0..256).step_by(2 * length) {
        // SAFETY: the caller has 256 entries.
        let (low, high): (S::i8s, S::i8s) = unsafe {
            (
                load(simd, table.add(first)),
                load(simd, table.add(first + length)),
            )
        };
        entries |= low.concat_swizzle_dyn_precise(high, keys ^ first as u8);
    }
    entries
}
