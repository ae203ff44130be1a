//! AVX-512 with VNNI. `vpdpbusd` takes unsigned inputs, so staging adds 128.

use super::{Int8Isa, Isa, x86};
use fearless_simd::{Avx512, Level, SimdInto, i32x16};
use half::f16;
use std::arch::x86_64::*;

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

/// A mask of the first `count` of 64 lanes, or of all.
#[inline(always)]
fn first(count: usize) -> u64 {
    if count >= 64 {
        u64::MAX
    } else {
        (1 << count) - 1
    }
}

/// Transposes the 4×4 words of a vector. Packing and unpacking stay within 128-bit
/// lanes, and this makes up for it.
#[inline(always)]
unsafe fn transpose_words(words: __m512i) -> __m512i {
    // SAFETY: the caller has a token.
    unsafe {
        _mm512_permutexvar_epi32(
            _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15),
            words,
        )
    }
}

impl Int8Isa for Avx512 {
    const DEPTH: usize = 4;
    const INPUT_OFFSET: i32 = 128;

    #[inline(always)]
    fn dot(self, sums: Words, inputs: Words, weights: Words) -> Words {
        // SAFETY: the token proves the instruction.
        unsafe { _mm512_dpbusd_epi32(sums.into(), inputs.into(), weights.into()).simd_into(self) }
    }

    #[inline(always)]
    fn multiply_high(self, left: Words, right: Words, offset: Words) -> Words {
        const ODD_DOWN: i32 = 0b11_11_01_01;
        const EVEN_UP: i32 = 0b10_10_00_00;
        // SAFETY: the token proves the instructions.
        unsafe {
            let (left, right, half) = (left.into(), right.into(), _mm512_set1_epi32(i32::MIN));
            // The 64-bit addends depend only on the offset, so they leave the caller's loop.
            let even_addend = _mm512_mask_shuffle_epi32::<EVEN_UP>(half, 0xAAAA, offset.into());
            let odd_addend = _mm512_mask_mov_epi32(half, 0xAAAA, offset.into());
            let odd = _mm512_mul_epi32(
                _mm512_shuffle_epi32::<ODD_DOWN>(left),
                _mm512_shuffle_epi32::<ODD_DOWN>(right),
            );
            let even = _mm512_add_epi64(_mm512_mul_epi32(left, right), even_addend);
            _mm512_mask_shuffle_epi32::<ODD_DOWN>(_mm512_add_epi64(odd, odd_addend), 0x5555, even)
                .simd_into(self)
        }
    }

    #[inline(always)]
    unsafe fn load_bytes(self, source: *const i8, count: usize) -> Words {
        // SAFETY: lanes past `count` are masked off.
        unsafe {
            _mm512_cvtepi8_epi32(_mm_maskz_loadu_epi8(first(count) as u16, source)).simd_into(self)
        }
    }

    #[inline(always)]
    unsafe fn store_bytes(self, values: Words, target: *mut i8, count: usize) {
        // SAFETY: lanes past `count` are masked off.
        unsafe {
            let bytes = _mm512_cvtsepi32_epi8(values.into());
            if count == 16 {
                _mm_storeu_si128(target.cast(), bytes);
            } else {
                _mm_mask_storeu_epi8(target, first(count) as u16, bytes);
            }
        }
    }

    #[inline(always)]
    unsafe fn store_four(self, [a, b, c, d]: [Words; 4], targets: [*mut i8; 2]) {
        // SAFETY: the caller has room for two vectors' bytes at each target.
        unsafe {
            let packed = _mm512_packs_epi16(
                _mm512_packs_epi32(a.into(), b.into()),
                _mm512_packs_epi32(c.into(), d.into()),
            );
            let bytes = transpose_words(packed);
            _mm256_storeu_si256(targets[0].cast(), _mm512_castsi512_si256(bytes));
            _mm256_storeu_si256(targets[1].cast(), _mm512_extracti64x4_epi64::<1>(bytes));
        }
    }

    #[inline(always)]
    unsafe fn stage(self, source: *const i8, target: *mut u8, count: usize) {
        // SAFETY: lanes past `count` are masked off.
        unsafe {
            let (sign, whole) = (_mm512_set1_epi8(i8::MIN), count / 64 * 64);
            for at in (0..whole).step_by(64) {
                let staged = _mm512_xor_si512(_mm512_loadu_si512(source.add(at).cast()), sign);
                _mm512_storeu_si512(target.add(at).cast(), staged);
            }
            if whole < count {
                let mask = first(count - whole);
                let staged =
                    _mm512_xor_si512(_mm512_maskz_loadu_epi8(mask, source.add(whole)), sign);
                _mm512_mask_storeu_epi8(target.add(whole).cast(), mask, staged);
            }
        }
    }

    #[inline(always)]
    unsafe fn interleave(self, rows: [*const i8; 4], target: *mut i32, count: usize, padding: i8) {
        // SAFETY: loads past `count` are masked off, and the caller allows the stores.
        unsafe {
            let (sign, padding) = (_mm512_set1_epi8(i8::MIN), _mm512_set1_epi8(padding));
            for at in (0..count).step_by(64) {
                let mut loaded = [sign; 4];
                for (vector, row) in loaded.iter_mut().zip(rows) {
                    let bytes = _mm512_mask_loadu_epi8(padding, first(count - at), row.add(at));
                    *vector = transpose_words(_mm512_xor_si512(bytes, sign));
                }
                let [a, b, c, d] = loaded;
                let low = (_mm512_unpacklo_epi8(a, b), _mm512_unpacklo_epi8(c, d));
                let high = (_mm512_unpackhi_epi8(a, b), _mm512_unpackhi_epi8(c, d));
                let target = target.add(at).cast::<__m512i>();
                _mm512_storeu_si512(target, _mm512_unpacklo_epi16(low.0, low.1));
                _mm512_storeu_si512(target.add(1), _mm512_unpackhi_epi16(low.0, low.1));
                _mm512_storeu_si512(target.add(2), _mm512_unpacklo_epi16(high.0, high.1));
                _mm512_storeu_si512(target.add(3), _mm512_unpackhi_epi16(high.0, high.1));
            }
        }
    }
}
