//! Operands that are i8 or i16. Kernels take them a block at a time as i32, so that their
//! arithmetic exists once for both.

use crate::DType;
use crate::descriptor::Requantization;
use crate::kernel::Room;
use crate::tensor::Layout;
use bytemuck::{Pod, Zeroable};
use core::mem::MaybeUninit;

/// The elements of a block.
pub const BLOCK: usize = if usize::BITS == 64 { 256 } else { 32 };

/// Room for a block.
pub type Block = [MaybeUninit<i32>; BLOCK];

/// Whether an operand's elements have 16 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Width(u32);

impl Width {
    pub fn of(layout: &Layout<'_>) -> Self {
        Self((layout.dtype() == DType::I16).into())
    }

    pub fn is_wide(self) -> bool {
        self.0 != 0
    }

    pub fn fits(self, room: &Room, count: usize) -> bool {
        if self.is_wide() {
            room.holds::<i16>(count)
        } else {
            room.holds::<i8>(count)
        }
    }

    /// Calls `visit` with each of `slots` and the next element from `start` on.
    ///
    /// # Safety
    ///
    /// The operand must have those elements.
    #[inline(always)]
    pub unsafe fn zip<T>(
        self,
        operand: *const u8,
        start: usize,
        slots: impl IntoIterator<Item = T>,
        mut visit: impl FnMut(T, i32),
    ) {
        let slots = slots.into_iter().enumerate();
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_wide() {
                slots.for_each(|(at, slot)| {
                    visit(slot, (*operand.cast::<i16>().add(start + at)).into())
                });
            } else {
                slots.for_each(|(at, slot)| {
                    visit(slot, (*operand.cast::<i8>().add(start + at)).into())
                });
            }
        }
    }

    /// Writes the elements for some results, from `start` on.
    ///
    /// # Safety
    ///
    /// The operand must have those elements.
    #[inline(always)]
    pub unsafe fn finish(
        self,
        operand: *mut u8,
        start: usize,
        results: &[i32],
        output: Requantization,
    ) {
        let elements = results
            .iter()
            .map(|&result| output.apply(result))
            .enumerate();
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_wide() {
                elements.for_each(|(at, element)| {
                    *operand.cast::<i16>().add(start + at) = element as i16
                });
            } else {
                elements.for_each(|(at, element)| {
                    *operand.cast::<i8>().add(start + at) = element as i8
                });
            }
        }
    }
}

/// The first `count` slots of a block, all with one value.
#[inline(always)]
pub fn filled(block: &mut Block, count: usize, value: i32) -> &mut [i32] {
    block[..count].fill(MaybeUninit::new(value));
    // SAFETY: they have just been written.
    unsafe { block[..count].assume_init_mut() }
}
