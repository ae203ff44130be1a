//! Any function of a byte, as a table.

use super::sweep::is_sound_product;
use crate::Result;
use crate::descriptor::{Descriptor, OperandSet, Quantized};
use crate::kernel::{Call, Kernel, Needs, Problem, Room};
use bytemuck::{Pod, Zeroable};
use core::ops::Range;

/// The elements of a unit of work: a cache line, so that threads share none.
const UNIT: usize = 64;

/// The table look-up. A unit of work is 64 elements.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Lookup {
    elements: u32,
    /// The bytes of an entry: 1, 2 or 4.
    width: u32,
}

/// # Safety
///
/// The call's table must have 256 entries of `T`, and its other operands these elements.
#[inline(always)]
unsafe fn look_up<T: Copy>(call: &Call<'_>, elements: Range<usize>) {
    // SAFETY: the caller's promise. A key is read before its entry is written over it.
    unsafe {
        let (keys, entries) = (call.operand::<u8>(0), call.operand::<T>(2));
        let table = &*call.operand::<[T; 256]>(1);
        for index in elements {
            *entries.add(index) = table[usize::from(*keys.add(index))];
        }
    }
}

// SAFETY: `accepts` bounds all three operands, and units share no elements.
unsafe impl Kernel for Lookup {
    const PATH: &'static str = "tensorplan_core::kernel::int8::Lookup";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        let Descriptor::Quantized(Quantized::Lookup) = problem.descriptor else {
            return None;
        };
        let output = problem.layouts[2];
        is_sound_product([output.elements()]).then_some(Self {
            elements: output.elements().try_into().ok()?,
            width: output.dtype().size() as u32,
        })
    }

    fn needs(&self) -> Needs {
        Needs {
            extent: (self.elements as usize).div_ceil(UNIT),
            cost: (self.elements as usize).saturating_mul(3),
            in_place: match self.width {
                1 => OperandSet::NONE.with(0),
                _ => OperandSet::NONE,
            },
            ..Needs::default()
        }
    }

    fn accepts(&self, _: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        let ([keys, table], [output]) = (inputs, outputs) else {
            return false;
        };
        let holds = |room: &Room, count| match self.width {
            1 => room.holds::<u8>(count),
            2 => room.holds::<u16>(count),
            4 => room.holds::<u32>(count),
            _ => false,
        };
        let elements = self.elements as usize;
        is_sound_product([elements])
            && keys.holds::<u8>(elements)
            && holds(table, 256)
            && holds(output, elements)
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        let elements = range.start * UNIT..(range.end * UNIT).min(self.elements as usize);
        // SAFETY: the operands were accepted for this width.
        unsafe {
            match self.width {
                1 => look_up::<u8>(call, elements),
                2 => look_up::<u16>(call, elements),
                _ => look_up::<u32>(call, elements),
            }
        }
        Ok(())
    }
}
