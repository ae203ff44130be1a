//! AVX2. `vpmaddubsw` would saturate, so staging widens inputs to 16 bits.

use super::{Int8Isa, Isa, x86};
use fearless_simd::{Avx2, Level, SimdInto, i8x32, i32x8};
use half::f16;
use std::arch::x86_64::*;

type Elements = i8x32<Avx2>;
type Words = i32x8<Avx2>;

impl Isa for Avx2 {
    const TILE_VECTORS: usize = 2;
    const BLOCK_BYTES: usize = 128 * 1024;

    fn detect() -> Option<Self> {
        Level::new().as_avx2()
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

impl Int8Isa for Avx2 {
    const DEPTH: usize = 2;

    #[inline(always)]
    fn dot(self, sums: Words, inputs: Words, weights: Words) -> Words {
        // SAFETY: the token proves the instructions.
        unsafe {
            _mm256_add_epi32(
                sums.into(),
                _mm256_madd_epi16(inputs.into(), weights.into()),
            )
            .simd_into(self)
        }
    }

    #[inline(always)]
    fn multiply_high(self, left: Words, right: Words) -> Words {
        const ODD_DOWN: i32 = 0b11_11_01_01;
        // SAFETY: the token proves the instructions.
        unsafe {
            let (left, right) = (left.into(), right.into());
            let even = _mm256_mul_epu32(left, right);
            let odd = _mm256_mul_epu32(
                _mm256_shuffle_epi32::<ODD_DOWN>(left),
                _mm256_shuffle_epi32::<ODD_DOWN>(right),
            );
            _mm256_blend_epi32::<0b1010_1010>(_mm256_shuffle_epi32::<ODD_DOWN>(even), odd)
                .simd_into(self)
        }
    }

    #[inline(always)]
    fn pack(self, [a, b, c, d]: [Words; 4]) -> Elements {
        // SAFETY: the token proves the instructions.
        unsafe {
            let (low, high) = (
                _mm256_packs_epi32(a.into(), b.into()),
                _mm256_packs_epi32(c.into(), d.into()),
            );
            _mm256_packs_epi16(low, high).simd_into(self)
        }
    }

    #[inline(always)]
    fn in_order(self, packed: Elements) -> Elements {
        // SAFETY: the token proves the instruction.
        unsafe {
            _mm256_permutevar8x32_epi32(packed.into(), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))
                .simd_into(self)
        }
    }

    #[inline(always)]
    fn out_of_order(self, elements: Elements) -> Elements {
        // SAFETY: the token proves the instruction.
        unsafe {
            _mm256_permutevar8x32_epi32(elements.into(), _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7))
                .simd_into(self)
        }
    }

    #[inline(always)]
    fn unpack(self, left: Elements, right: Elements) -> [Words; 4] {
        // SAFETY: the token proves the instructions.
        unsafe {
            let (left, right) = (left.into(), right.into());
            let (low, high) = (
                _mm256_unpacklo_epi8(left, right),
                _mm256_unpackhi_epi8(left, right),
            );
            let zero = _mm256_setzero_si256();
            [
                _mm256_unpacklo_epi8(low, zero).simd_into(self),
                _mm256_unpackhi_epi8(low, zero).simd_into(self),
                _mm256_unpacklo_epi8(high, zero).simd_into(self),
                _mm256_unpackhi_epi8(high, zero).simd_into(self),
            ]
        }
    }
}
