//! AVX-512 with VNNI. `vpdpbusd` takes unsigned inputs, so staging adds 128.

use super::{Int8Isa, Isa, load, store, x86};
use fearless_simd::{Avx512, Level, SimdInto, i8x64, i32x16};
use half::f16;
use std::arch::{asm, x86_64::*};

type Elements = i8x64<Avx512>;
type Words = i32x16<Avx512>;

impl Isa for Avx512 {
    const TILE_VECTORS: usize = 4;
    const BLOCK_BYTES: usize = 512 * 1024;

    fn detect() -> Option<Self> {
        Level::new().as_avx512()
    }

    #[inline(always)]
    unsafe fn assume() -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::assume_supported() }
    }

    #[inline(always)]
    unsafe fn widen_f16(self, source: *const f16, target: *mut f32) {
        // SAFETY: the same contract.
        unsafe { x86::widen_f16(source, target) }
    }

    #[inline(always)]
    unsafe fn narrow_f16(self, source: *const f32, target: *mut f16) {
        // SAFETY: the same contract.
        unsafe { x86::narrow_f16(source, target) }
    }
}

/// Hides a mask from the compiler, which would make a slower permutation of a masked shuffle.
#[inline(always)]
fn opaque(mut mask: u16) -> u16 {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {:x} */", inout(reg) mask, options(pure, nomem, nostack, preserves_flags)) };
    mask
}

impl Int8Isa for Avx512 {
    const DEPTH: usize = 4;

    #[inline(always)]
    fn dot(self, sums: Words, inputs: Words, weights: Words) -> Words {
        // SAFETY: the token proves the instruction.
        unsafe { _mm512_dpbusd_epi32(sums.into(), inputs.into(), weights.into()).simd_into(self) }
    }

    #[inline(always)]
    fn multiply_high(self, left: Words, right: Words) -> Words {
        const ODD_DOWN: i32 = 0b11_11_01_01;
        // SAFETY: the token proves the instructions.
        unsafe {
            let (left, right) = (left.into(), right.into());
            let even = _mm512_mul_epu32(left, right);
            let odd = _mm512_mul_epu32(
                _mm512_shuffle_epi32::<ODD_DOWN>(left),
                _mm512_shuffle_epi32::<ODD_DOWN>(right),
            );
            _mm512_mask_shuffle_epi32::<ODD_DOWN>(odd, opaque(0x5555), even).simd_into(self)
        }
    }

    #[inline(always)]
    fn pack(self, [a, b, c, d]: [Words; 4]) -> Elements {
        // SAFETY: the token proves the instructions.
        unsafe {
            let (low, high) = (
                _mm512_packs_epi32(a.into(), b.into()),
                _mm512_packs_epi32(c.into(), d.into()),
            );
            _mm512_packs_epi16(low, high).simd_into(self)
        }
    }

    /// Packing and unpacking stay within 128-bit lanes, and transposing the 4×4 words makes up for it.
    #[inline(always)]
    fn in_order(self, packed: Elements) -> Elements {
        // SAFETY: the token proves the instruction.
        unsafe {
            let order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
            _mm512_permutexvar_epi32(order, packed.into()).simd_into(self)
        }
    }

    #[inline(always)]
    fn out_of_order(self, elements: Elements) -> Elements {
        self.in_order(elements)
    }

    #[inline(always)]
    fn unpack(self, left: Elements, right: Elements) -> [Words; 4] {
        // SAFETY: the token proves the instructions.
        unsafe {
            let (left, right) = (left.into(), right.into());
            let (low, high) = (
                _mm512_unpacklo_epi8(left, right),
                _mm512_unpackhi_epi8(left, right),
            );
            let zero = _mm512_setzero_si512();
            [
                _mm512_unpacklo_epi8(low, zero).simd_into(self),
                _mm512_unpackhi_epi8(low, zero).simd_into(self),
                _mm512_unpacklo_epi8(high, zero).simd_into(self),
                _mm512_unpackhi_epi8(high, zero).simd_into(self),
            ]
        }
    }

    #[inline(always)]
    unsafe fn load_first(self, source: *const i8, count: usize) -> Elements {
        // SAFETY: lanes past `count` are masked off.
        unsafe {
            match count {
                64.. => load(self, source),
                _ => _mm512_maskz_loadu_epi8((1 << count) - 1, source).simd_into(self),
            }
        }
    }

    #[inline(always)]
    unsafe fn store_first(self, vector: Elements, target: *mut i8, count: usize) {
        // SAFETY: lanes past `count` are masked off.
        unsafe {
            match count {
                64.. => store(vector, target),
                _ => _mm512_mask_storeu_epi8(target, (1 << count) - 1, vector.into()),
            }
        }
    }

    #[inline(always)]
    fn interleave(self, rows: [Elements; 4]) -> [Words; 4] {
        let [a, b, c, d] = rows.map(__m512i::from);
        // SAFETY: the token proves the instructions.
        unsafe {
            let low = (_mm512_unpacklo_epi8(a, b), _mm512_unpacklo_epi8(c, d));
            let high = (_mm512_unpackhi_epi8(a, b), _mm512_unpackhi_epi8(c, d));
            [
                _mm512_unpacklo_epi16(low.0, low.1).simd_into(self),
                _mm512_unpackhi_epi16(low.0, low.1).simd_into(self),
                _mm512_unpacklo_epi16(high.0, high.1).simd_into(self),
                _mm512_unpackhi_epi16(high.0, high.1).simd_into(self),
            ]
        }
    }
}
