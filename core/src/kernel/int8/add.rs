//! The int8 add, alone and as the last stage of a convolution.

use super::Rescale;
use crate::Result;
use crate::descriptor::{Descriptor, OperandSet, Quantized, QuantizedAdd};
use crate::fixed_point::Multiplier;
use crate::kernel::mcu::{clamp, loops};
use crate::kernel::{Call, Kernel, Needs, Problem, Room};
use bytemuck::{Pod, Zeroable};
use core::ops::Range;

/// An add in which the *coarse* input, the one with the larger scale, needs only a
/// shift, and both rescales have the short form. The result is
/// `output((coarse << 19) + coarse_offset + fine_rescale((fine << 20) + fine_offset))`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct ProvedAdd {
    pub coarse_offset: i32,
    pub fine_offset: i32,
    pub fine_rescale: Rescale,
    pub output: Rescale,
}

impl ProvedAdd {
    fn prove(add: QuantizedAdd) -> Option<Self> {
        let [coarse, fine] = add.summands;
        let bound = 1 << (QuantizedAdd::FRACTION_BITS + 8);
        let fine_rescale = match fine.multiplier {
            Multiplier::HALF => Rescale::halving(0),
            multiplier => Rescale::prove(multiplier, 0, -bound..=bound)?,
        };
        (coarse.multiplier == Multiplier::HALF).then_some(Self {
            coarse_offset: -coarse.zero_point << (QuantizedAdd::FRACTION_BITS - 1),
            fine_offset: -fine.zero_point << QuantizedAdd::FRACTION_BITS,
            fine_rescale,
            output: Rescale::prove(add.multiplier, add.output.zero_point, -bound..=bound)?,
        })
    }
}

/// A [`QuantizedAdd`], and its short form where it has one.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Addition {
    definition: QuantizedAdd,
    proved: ProvedAdd,
    /// Which input is the coarse one; neither, if nothing was proved.
    coarse: u32,
}

impl Addition {
    pub(super) fn new(definition: QuantizedAdd) -> Self {
        let orders = [(0, definition), (1, definition.swapped())];
        let proof = orders
            .iter()
            .find_map(|&(coarse, add)| Some((coarse, ProvedAdd::prove(add)?)));
        let (coarse, proved) = proof.unwrap_or((2, ProvedAdd::zeroed()));
        Self {
            definition,
            proved,
            coarse,
        }
    }

    /// What it computes.
    pub fn definition(&self) -> &QuantizedAdd {
        &self.definition
    }

    /// The short form, and the two inputs as coarse and fine.
    #[inline(always)]
    pub fn proved<T>(&self, left: T, right: T) -> Option<(&ProvedAdd, [T; 2])> {
        match self.coarse {
            0 => Some((&self.proved, [left, right])),
            1 => Some((&self.proved, [right, left])),
            _ => None,
        }
    }

    /// Adds `count > 0` pairs of elements.
    ///
    /// # Safety
    ///
    /// Each pointer must be valid for `count` elements. `output` may equal an
    /// input, but not overlap one otherwise.
    pub unsafe fn run(&self, left: *const i8, right: *const i8, output: *mut i8, count: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            if let Some((proved, inputs)) = self.proved(left, right) {
                loops::add(proved, inputs, output, count);
                clamp(self.definition.output, output, count);
            } else {
                self.run_general(left, right, output, count);
            }
        }
    }

    #[cold]
    #[inline(never)]
    unsafe fn run_general(&self, left: *const i8, right: *const i8, output: *mut i8, count: usize) {
        for index in 0..count {
            // SAFETY: as for `run`.
            unsafe {
                *output.add(index) = self.definition.apply(*left.add(index), *right.add(index))
            };
        }
    }
}

/// The add of two tensors. A unit of work is [`Self::UNIT`] elements.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Add {
    elements: u64,
    /// What is done to each pair of elements.
    pub addition: Addition,
}

impl Add {
    /// The elements of a unit of work: a cache line, so that threads share none.
    pub const UNIT: usize = 64;

    /// The elements that `units` stand for.
    pub fn elements_of(&self, units: Range<usize>) -> Range<usize> {
        units.start * Self::UNIT..(units.end * Self::UNIT).min(self.elements as usize)
    }
}

// SAFETY: `accepts` bounds all three operands, and units share no elements.
unsafe impl Kernel for Add {
    const PATH: &'static str = "tensorplan_core::kernel::int8::Add";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        let &Descriptor::Quantized(Quantized::Add(add)) = problem.descriptor else {
            return None;
        };
        let elements = problem.layouts[0].elements() as u64;
        Some(Self {
            elements,
            addition: Addition::new(add),
        })
    }

    fn needs(&self) -> Needs {
        Needs {
            extent: (self.elements as usize).div_ceil(Self::UNIT),
            cost: (self.elements as usize).saturating_mul(16),
            in_place: OperandSet::NONE.with(0).with(1),
            ..Needs::default()
        }
    }

    fn accepts(&self, _: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        (inputs.len(), outputs.len()) == (2, 1)
            && inputs
                .iter()
                .chain(outputs)
                .all(|room| room.bytes as u64 >= self.elements)
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        let elements = self.elements_of(range);
        // SAFETY: the elements lie within all three operands.
        unsafe {
            let [left, right, output] =
                [0, 1, 2].map(|at| call.operand::<i8>(at).add(elements.start));
            self.addition.run(left, right, output, elements.len());
        }
        Ok(())
    }
}
