//! The operations that an instruction set provides beyond `fearless_simd`'s.

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use half::{f16, slice::HalfFloatSliceExt};
use std::{arch::asm, marker::PhantomData};

/// A token that proves an instruction set, and can be had again without a test.
pub trait Isa: Simd {
    /// The most vectors across a register tile, given the number of registers.
    const TILE_VECTORS: usize;
    /// About half the second-level cache of the processors that have the set.
    const BLOCK_BYTES: usize;

    /// The token, if this processor has the instructions.
    fn detect() -> Option<Self>;

    /// # Safety
    ///
    /// [`Self::detect`] must have succeeded on this machine.
    unsafe fn assume() -> Self;

    /// Asks for the cache line at any address.
    #[inline(always)]
    fn prefetch(address: *const u8) {
        // SAFETY: a prefetch never faults, and has no effect that a program can see.
        unsafe {
            cfg_select! {
                target_arch = "x86_64" => { asm!("prefetcht0 [{}]", in(reg) address.addr(), options(nomem, nostack, preserves_flags)) }
                target_arch = "aarch64" => { asm!("prfm pldl1keep, [{}]", in(reg) address.addr(), options(nomem, nostack, preserves_flags)) }
                _ => { () }
            }
        }
    }

    /// Converts eight elements.
    #[inline(always)]
    unsafe fn widen_f16(self, source: *const f16, target: *mut f32) {
        // SAFETY: the caller has eight elements on both sides.
        unsafe {
            (*source.cast::<[f16; 8]>()).convert_to_f32_slice(&mut *target.cast::<[f32; 8]>())
        }
    }

    /// The inverse of [`Self::widen_f16`].
    #[inline(always)]
    unsafe fn narrow_f16(self, source: *const f32, target: *mut f16) {
        // SAFETY: as for `widen_f16`.
        unsafe { (*target.cast::<[f16; 8]>()).convert_from_f32_slice(&*source.cast::<[f32; 8]>()) }
    }
}

/// The header `H` of a kernel that is compiled for the instruction set `S`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct On<S, H>(pub H, PhantomData<S>);

impl<S, H> On<S, H> {
    pub fn new(header: H) -> Self {
        Self(header, PhantomData)
    }
}

// SAFETY: it is an `H` and nothing else; the marker is not a token.
unsafe impl<S, H: Zeroable> Zeroable for On<S, H> {}
// SAFETY: as for `Zeroable`.
unsafe impl<S: Copy + 'static, H: Pod> Pod for On<S, H> {}

/// What staging adds to each input element, to make it unsigned.
pub const INPUT_OFFSET: i32 = 128;

/// Int8 arithmetic in 32-bit lanes. Each lane of an operand is a *word* of
/// [`Self::DEPTH`] elements, and inputs are *staged* into that form before use.
pub trait Int8Isa: Isa {
    /// The elements of a word: four bytes, or two `i16`.
    const DEPTH: usize;

    /// `sums` plus, in each lane, the dot product of a word of inputs and a word of weights.
    fn dot(self, sums: Self::i32s, inputs: Self::i32s, weights: Self::i32s) -> Self::i32s;

    /// In each lane, the high word of the unsigned product.
    fn multiply_high(self, left: Self::i32s, right: Self::i32s) -> Self::i32s;

    /// Saturates four vectors to `i8`, in the order that is quickest.
    fn pack(self, values: [Self::i32s; 4]) -> Self::i8s;

    /// From the order of [`Self::pack`] to that of the lanes.
    fn in_order(self, packed: Self::i8s) -> Self::i8s;

    /// The inverse of [`Self::in_order`].
    fn out_of_order(self, elements: Self::i8s) -> Self::i8s;

    /// Gives each lane an unsigned element of `left` and one of `right`, as two `i16`.
    /// [`Self::pack`] puts the lanes back in the order of the elements.
    fn unpack(self, left: Self::i8s, right: Self::i8s) -> [Self::i32s; 4];

    /// The same for words, of the elements of the first [`Self::DEPTH`] rows.
    #[inline(always)]
    fn interleave(self, rows: [Self::i8s; 4]) -> [Self::i32s; 4] {
        self.unpack(rows[0], rows[1])
    }

    /// `count` elements, or a whole vector if that is fewer. Any other lanes are zero.
    #[inline(always)]
    unsafe fn load_first(self, source: *const i8, count: usize) -> Self::i8s {
        // SAFETY: only `count` elements are read.
        unsafe {
            if count >= Self::i8s::LEN {
                return load(self, source);
            }
            let mut vector = Self::i8s::splat(self, 0);
            copy_short(source, vector.as_mut_slice().as_mut_ptr(), count);
            vector
        }
    }

    /// Stores `count` elements, or the whole vector if that is fewer.
    #[inline(always)]
    unsafe fn store_first(self, vector: Self::i8s, target: *mut i8, count: usize) {
        // SAFETY: only `count` elements are written.
        unsafe {
            match count >= Self::i8s::LEN {
                true => store(vector, target),
                false => copy_short(vector.as_slice().as_ptr(), target, count),
            }
        }
    }

    /// Stages a vector of elements so that neighbours share a word, in `4 / DEPTH` vectors.
    #[inline(always)]
    unsafe fn stage(self, elements: Self::i8s, target: *mut u8) {
        let unsigned = (elements ^ i8::MIN).cast_unsigned();
        // SAFETY: the caller has room for them.
        unsafe {
            if Self::DEPTH == 4 {
                return store(unsigned, target);
            }
            let ((low, high), target) = (unsigned.widen(), target.cast::<u16>());
            store(low, target);
            store(high, target.add(Self::u16s::LEN));
        }
    }
}

/// Asks for the cache line at any address, but only as far as the second level.
#[inline(always)]
pub fn prefetch_far(address: *const u8) {
    // SAFETY: as for `Isa::prefetch`.
    unsafe {
        cfg_select! {
            target_arch = "x86_64" => { asm!("prefetcht1 [{}]", in(reg) address.addr(), options(nomem, nostack, preserves_flags)) }
            target_arch = "aarch64" => { asm!("prfm pldl2keep, [{}]", in(reg) address.addr(), options(nomem, nostack, preserves_flags)) }
            _ => { () }
        }
    }
}

/// A vector from memory, at any alignment.
#[inline(always)]
pub unsafe fn load<S: Simd, V: SimdBase<S>>(simd: S, source: *const V::Element) -> V {
    // SAFETY: the caller has a whole vector there.
    V::load_array(simd, unsafe { source.cast::<V::Array>().read_unaligned() })
}

/// A vector to memory, at any alignment.
#[inline(always)]
pub unsafe fn store<S: Simd, V: SimdBase<S>>(vector: V, target: *mut V::Element) {
    // SAFETY: the caller has room for a whole vector there.
    unsafe { target.cast::<V::Array>().write_unaligned(vector.to_array()) }
}

/// `N` adjacent vectors from memory.
#[inline(always)]
pub unsafe fn load_row<S: Simd, V: SimdBase<S>, const N: usize>(
    simd: S,
    source: *const V::Element,
) -> [V; N] {
    // SAFETY: the caller has that many vectors there.
    unsafe {
        let mut vectors = [load(simd, source); N];
        for (index, vector) in vectors.iter_mut().enumerate() {
            *vector = load(simd, source.add(index * V::LEN));
        }
        vectors
    }
}

/// Copies fewer than 32 elements without a call, as two pieces that may overlap.
#[inline(always)]
unsafe fn copy_short(source: *const i8, target: *mut i8, count: usize) {
    // SAFETY: both pieces lie within the first `count` elements.
    let pieces = |length: usize| unsafe {
        target.copy_from_nonoverlapping(source, length);
        let last = count - length;
        target
            .add(last)
            .copy_from_nonoverlapping(source.add(last), length);
    };
    match count {
        16.. => pieces(16),
        8.. => pieces(8),
        4.. => pieces(4),
        2.. => pieces(2),
        1 => pieces(1),
        0 => {}
    }
}
