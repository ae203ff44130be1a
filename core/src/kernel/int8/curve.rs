//! The sigmoid and tanh of 16-bit tensors, between the entries of a table.

use super::is_sound_product;
use crate::Result;
use crate::descriptor::{Descriptor, OperandSet, Quantized, QuantizedCurve};
use crate::kernel::{Call, Kernel, Needs, Problem, Room};
use bytemuck::{Pod, Zeroable};
use core::ops::Range;

/// The elements of a unit of work: a cache line, so that threads share none.
const UNIT: usize = 32;

/// The curve. A unit of work is 32 elements.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Curve {
    elements: u32,
    is_tanh: u32,
    mantissa: i32,
    shift: u32,
}

impl Curve {
    #[inline(always)]
    fn apply(&self, table: &[i32; 256], element: i16) -> i16 {
        // tanh x = 2·sigmoid 2x − 1, so it has one bit less between entries and one more after.
        let (bits, dropped, middle) = if self.is_tanh != 0 {
            (8, 8, 0)
        } else {
            (9, 10, 1 << 14)
        };
        let half = (1u32 << (self.shift % 32) >> 1) as i32;
        let x = i32::from(element)
            .wrapping_mul(self.mantissa)
            .wrapping_add(half)
            >> (self.shift % 32);
        let entry = table[(x.unsigned_abs() >> bits).min(255) as usize];
        let rise = (entry & ((1 << QuantizedCurve::RISE_BITS) - 1))
            * (x.wrapping_abs() & ((1 << bits) - 1));
        let sigmoid = (entry >> QuantizedCurve::RISE_BITS << bits) + rise;
        // Both are odd about their middle, and rounded half away from it.
        let distance = (sigmoid - (1 << (15 + bits)) + (1 << (dropped - 1))) >> dropped;
        (middle + if x < 0 { -distance } else { distance }) as i16
    }
}

// SAFETY: `accepts` bounds all three operands, and units share no elements.
unsafe impl Kernel for Curve {
    const PATH: &'static str = "tensorplan_core::kernel::int8::Curve";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        let Descriptor::Quantized(Quantized::Curve(curve)) = problem.descriptor else {
            return None;
        };
        let elements = problem.layouts[0].elements();
        is_sound_product([elements]).then_some(Self {
            elements: elements.try_into().ok()?,
            is_tanh: curve.is_tanh.into(),
            mantissa: curve.mantissa,
            shift: curve.shift,
        })
    }

    fn needs(&self) -> Needs {
        Needs {
            extent: (self.elements as usize).div_ceil(UNIT),
            cost: (self.elements as usize).saturating_mul(24),
            in_place: OperandSet::NONE.with(0),
            ..Needs::default()
        }
    }

    fn accepts(&self, _: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        let (([input, table], [output]), elements) = ((inputs, outputs), self.elements as usize)
        else {
            return false;
        };
        is_sound_product([elements])
            && input.holds::<i16>(elements)
            && table.holds::<i32>(256)
            && output.holds::<i16>(elements)
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        let kernel = *self;
        // SAFETY: the operands have these elements, and each is read before it is written.
        unsafe {
            let (input, table, output) = (
                call.operand::<i16>(0),
                &*call.operand(1),
                call.operand::<i16>(2),
            );
            for index in range.start * UNIT..(range.end * UNIT).min(kernel.elements as usize) {
                *output.add(index) = kernel.apply(table, *input.add(index));
            }
        }
        Ok(())
    }
}
