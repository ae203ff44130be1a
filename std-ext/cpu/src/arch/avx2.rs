//! AVX2. `vpmaddubsw` would saturate, so staging widens inputs to 16 bits.

use super::isa::read_padded;
use super::{Int8Isa, Isa, x86};
use fearless_simd::{Avx2, Level, SimdInto, i32x8};
use half::f16;
use std::arch::x86_64::*;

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
    const INPUT_OFFSET: i32 = 0;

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
    fn multiply_high(self, left: Words, right: Words, offset: Words) -> Words {
        const ODD_DOWN: i32 = 0b11_11_01_01;
        const ODD_LANES: i32 = 0b1010_1010;
        // SAFETY: the token proves the instructions.
        unsafe {
            let (left, right, half) = (left.into(), right.into(), _mm256_set1_epi32(i32::MIN));
            // The 64-bit addends depend only on the offset, so they leave the caller's loop.
            let even_addend =
                _mm256_blend_epi32::<ODD_LANES>(half, _mm256_slli_epi64::<32>(offset.into()));
            let odd_addend = _mm256_blend_epi32::<ODD_LANES>(half, offset.into());
            let odd = _mm256_mul_epi32(
                _mm256_shuffle_epi32::<ODD_DOWN>(left),
                _mm256_shuffle_epi32::<ODD_DOWN>(right),
            );
            let even = _mm256_shuffle_epi32::<ODD_DOWN>(_mm256_add_epi64(
                _mm256_mul_epi32(left, right),
                even_addend,
            ));
            _mm256_blend_epi32::<ODD_LANES>(even, _mm256_add_epi64(odd, odd_addend)).simd_into(self)
        }
    }

    #[inline(always)]
    unsafe fn load_bytes(self, source: *const i8, count: usize) -> Words {
        // SAFETY: only `count` elements are read.
        unsafe {
            let bytes = read_padded::<8>(source, count, 0);
            _mm256_cvtepi8_epi32(_mm_loadl_epi64(bytes.as_ptr().cast())).simd_into(self)
        }
    }

    #[inline(always)]
    unsafe fn store_bytes(self, values: Words, target: *mut i8, count: usize) {
        // SAFETY: only `count` elements are written.
        unsafe {
            let halves = _mm_packs_epi32(
                _mm256_castsi256_si128(values.into()),
                _mm256_extracti128_si256::<1>(values.into()),
            );
            let bytes = _mm_packs_epi16(halves, halves);
            if count == 8 {
                _mm_storel_epi64(target.cast(), bytes);
            } else {
                target.copy_from_nonoverlapping(
                    _mm_cvtsi128_si64(bytes).to_le_bytes().as_ptr().cast(),
                    count,
                );
            }
        }
    }

    #[inline(always)]
    unsafe fn store_four(self, [a, b, c, d]: [Words; 4], targets: [*mut i8; 2]) {
        // SAFETY: the caller has room for two vectors' bytes at each target.
        unsafe {
            let packed = _mm256_packs_epi16(
                _mm256_packs_epi32(a.into(), b.into()),
                _mm256_packs_epi32(c.into(), d.into()),
            );
            let bytes =
                _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
            _mm256_storeu2_m128i(targets[1].cast(), targets[0].cast(), bytes);
        }
    }

    #[inline(always)]
    unsafe fn stage(self, source: *const i8, target: *mut u8, count: usize) {
        let target = target.cast::<i16>();
        // SAFETY: the last vector overlaps the one before it, rather than run past the end.
        unsafe {
            if count < 16 {
                return (0..count).for_each(|at| *target.add(at) = (*source.add(at)).into());
            }
            for at in (0..count).step_by(16).map(|at| at.min(count - 16)) {
                _mm256_storeu_si256(
                    target.add(at).cast(),
                    _mm256_cvtepi8_epi16(_mm_loadu_si128(source.add(at).cast())),
                );
            }
        }
    }

    #[inline(always)]
    unsafe fn interleave(self, rows: [*const i8; 4], target: *mut i32, count: usize, padding: i8) {
        for at in (0..count).step_by(16) {
            let at = at.min(count.saturating_sub(16));
            // SAFETY: only `count` elements are read, and the caller allows the stores.
            unsafe {
                let a = _mm_loadu_si128(
                    read_padded::<16>(rows[0].add(at), count, padding)
                        .as_ptr()
                        .cast(),
                );
                let b = _mm_loadu_si128(
                    read_padded::<16>(rows[1].add(at), count, padding)
                        .as_ptr()
                        .cast(),
                );
                _mm256_storeu_si256(
                    target.add(at).cast(),
                    _mm256_cvtepi8_epi16(_mm_unpacklo_epi8(a, b)),
                );
                _mm256_storeu_si256(
                    target.add(at + 8).cast(),
                    _mm256_cvtepi8_epi16(_mm_unpackhi_epi8(a, b)),
                );
            }
        }
    }
}
