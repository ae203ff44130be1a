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

/// Int8 arithmetic in 32-bit lanes. Each lane of an operand is a *word* of
/// [`Self::DEPTH`] elements, and inputs are *staged* into that form before use.
pub trait Int8Isa: Isa {
    /// The elements of a word: four bytes, or two `i16`.
    const DEPTH: usize;
    /// What staging adds to each input element.
    const INPUT_OFFSET: i32;

    /// `sums` plus, in each lane, the dot product of a word of inputs and a word of weights.
    fn dot(self, sums: Self::i32s, inputs: Self::i32s, weights: Self::i32s) -> Self::i32s;

    /// In each lane, the high word of `left · right + 2³¹`, plus `offset`.
    fn multiply_high(self, left: Self::i32s, right: Self::i32s, offset: Self::i32s) -> Self::i32s;

    /// `count` elements, at most a vector's lanes, one to a lane.
    unsafe fn load_bytes(self, source: *const i8, count: usize) -> Self::i32s;

    /// Saturates the first `count` lanes to `i8`, and stores them.
    unsafe fn store_bytes(self, values: Self::i32s, target: *mut i8, count: usize);

    /// Saturates four whole vectors to `i8`, and stores two at each target.
    unsafe fn store_four(self, values: [Self::i32s; 4], targets: [*mut i8; 2]);

    /// Stages `count` adjacent elements, so that neighbours share a word.
    unsafe fn stage(self, source: *const i8, target: *mut u8, count: usize);

    /// Stages `count` words, each from the same position of the first [`Self::DEPTH`]
    /// rows. It may write up to 64 further words, as if the rows went on with `padding`.
    unsafe fn interleave(self, rows: [*const i8; 4], target: *mut i32, count: usize, padding: i8);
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

/// The first `count` elements at `source`, at most `N`, followed by `padding`.
#[inline(always)]
pub unsafe fn read_padded<const N: usize>(source: *const i8, count: usize, padding: i8) -> [i8; N] {
    // SAFETY: only `count` elements are read.
    unsafe {
        if count >= N {
            return source.cast::<[i8; N]>().read();
        }
        let mut bytes = [padding; N];
        bytes.as_mut_ptr().copy_from_nonoverlapping(source, count);
        bytes
    }
}
