//! The operations that an instruction set provides beyond `fearless_simd`'s.

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use std::{marker::PhantomData, slice};

/// A token that proves an instruction set, and can be had again without a test.
pub trait Isa: Simd {
    /// The token, if this processor has the instructions.
    fn detect() -> Option<Self>;

    /// # Safety
    ///
    /// [`Self::detect`] must have succeeded on this machine.
    unsafe fn assume() -> Self;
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
    /// The most vectors across a tile, given the number of registers.
    const TILE_VECTORS: usize;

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

/// A vector from memory, at any alignment that suits its elements.
#[inline(always)]
pub unsafe fn load<S: Simd, V: SimdBase<S>>(simd: S, source: *const V::Element) -> V {
    // SAFETY: the caller has a whole vector there.
    V::from_slice(simd, unsafe { slice::from_raw_parts(source, V::LEN) })
}

/// A vector to memory, at any alignment that suits its elements.
#[inline(always)]
pub unsafe fn store<S: Simd, V: SimdBase<S>>(vector: V, target: *mut V::Element) {
    // SAFETY: the caller has room for a whole vector there.
    unsafe { target.copy_from_nonoverlapping(vector.as_slice().as_ptr(), V::LEN) }
}
