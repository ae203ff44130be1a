//! The int8 softmax, with its exponentials looked up.

use super::sweep::is_sound_product;
use crate::descriptor::{Descriptor, Quantized};
use crate::fixed_point::{exp_of_negative, multiply_q31, reciprocal_of_one_plus, rounding_shift};
use crate::kernel::{Call, Kernel, Needs, Problem, Room};
use crate::{DType, Result};
use bytemuck::{Pod, Zeroable};
use core::{ops::Range, slice};

/// The integer bits of the sum of exponentials.
const SUM_BITS: u32 = 12;

/// The softmax. A unit of work is a row. The packed bytes are a table of
/// exponentials in Q0.31, by an element's distance below its row's maximum.
/// Elements beyond the table's end count as zero.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Softmax {
    rows: u32,
    depth: u32,
    table_length: u32,
    is_16_bit: u32,
}

// SAFETY: `accepts` bounds both operands, and each row is written from its own range.
unsafe impl Kernel for Softmax {
    const PATH: &'static str = "tensorplan_core::kernel::int8::Softmax";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        let Descriptor::Quantized(Quantized::Softmax(softmax)) = problem.descriptor else {
            return None;
        };
        let output = problem.layouts[1];
        let depth = *output.shape().last()?;
        // The greatest distance whose exponent still fits Q5.26.
        let radius = (31u32 << 26) >> softmax.multiplier.exponent;
        is_sound_product([output.elements()]).then_some(Self {
            rows: (output.elements() / depth).try_into().ok()?,
            depth: depth.try_into().ok()?,
            table_length: radius.min(255) + 1,
            is_16_bit: (output.dtype() == DType::I16).into(),
        })
    }

    fn needs(&self) -> Needs {
        Needs {
            packed_bytes: self.table_length as usize * size_of::<i32>(),
            extent: self.rows as usize,
            cost: self.rows as usize * self.depth as usize * 24,
            ..Needs::default()
        }
    }

    fn pack(&mut self, problem: &Problem<'_>, _: &[&[u8]], packed: &mut [u8]) {
        let Descriptor::Quantized(Quantized::Softmax(softmax)) = problem.descriptor else {
            return;
        };
        for (distance, entry) in (0..).zip(bytemuck::cast_slice_mut::<_, i32>(packed)) {
            *entry = exp_of_negative(softmax.multiplier.apply(-distance), 5);
        }
    }

    fn accepts(&self, _: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        let ([input], [output]) = (inputs, outputs) else {
            return false;
        };
        let elements = (self.rows as usize).wrapping_mul(self.depth as usize);
        is_sound_product([self.rows as usize, self.depth as usize])
            && self.table_length <= 256
            && input.holds::<i8>(elements)
            && if self.is_16_bit != 0 {
                output.holds::<i16>(elements)
            } else {
                output.holds::<i8>(elements)
            }
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        let depth = self.depth as usize;
        let bits = if self.is_16_bit != 0 { 16 } else { 8 };
        // SAFETY: the packed bytes are the table.
        let table =
            unsafe { slice::from_raw_parts(call.packed.cast(), self.table_length as usize) };
        for start in range.map(|row| row * depth) {
            // SAFETY: the row lies within the input, which the output does not overlap.
            let row = unsafe { slice::from_raw_parts(call.operand::<i8>(0).add(start), depth) };
            let greatest = row.iter().copied().fold(i8::MIN, i8::max);
            let exponentials = row.iter().map(|&element| {
                table
                    .get(usize::from(greatest.abs_diff(element)))
                    .map_or(0, |&e| e)
            });
            let sum = exponentials.clone().fold(0u32, |sum, exponential: i32| {
                sum.saturating_add(rounding_shift(exponential, SUM_BITS) as u32)
            });
            // The sum is at least one: 2^(SUM_BITS − headroom) · (1 + fraction).
            let headroom = sum.leading_zeros().min(SUM_BITS);
            let scale = reciprocal_of_one_plus((sum << headroom) as i32 & i32::MAX);
            let shift = SUM_BITS - headroom + 31 - bits;
            for (index, exponential) in (start..).zip(exponentials) {
                let doubled = (multiply_q31(scale, exponential) as u32).unbounded_shr(shift - 1);
                let share = doubled.div_ceil(2).min((1 << bits) - 1) as i32 - (1 << (bits - 1));
                // SAFETY: the output has this element, of this width.
                unsafe {
                    if bits == 16 {
                        *call.operand::<i16>(1).add(index) = share as i16;
                    } else {
                        *call.operand::<i8>(1).add(index) = share as i8;
                    }
                }
            }
        }
        Ok(())
    }
}
