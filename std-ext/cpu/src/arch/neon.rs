//! NEON. Staging widens inputs to 16 bits, since the dot product extension is optional.

use super::isa::read_padded;
use super::{Int8Isa, Isa};
use fearless_simd::{Level, Neon, SimdInto, i32x4};
use std::arch::aarch64::*;

type Words = i32x4<Neon>;

impl Isa for Neon {
    const TILE_VECTORS: usize = 4;
    const BLOCK_BYTES: usize = 256 * 1024;

    fn detect() -> Option<Self> {
        Level::new().as_neon()
    }

    #[inline(always)]
    unsafe fn assume() -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::assume_supported() }
    }
}

/// Saturates two vectors to eight bytes.
#[inline(always)]
fn narrow(low: Words, high: Words) -> int8x8_t {
    // SAFETY: the vectors' tokens prove the instructions.
    unsafe { vqmovn_s16(vqmovn_high_s32(vqmovn_s32(low.into()), high.into())) }
}

impl Int8Isa for Neon {
    const DEPTH: usize = 2;
    const INPUT_OFFSET: i32 = 0;

    #[inline(always)]
    fn dot(self, sums: Words, inputs: Words, weights: Words) -> Words {
        // SAFETY: the token proves the instructions. Products of two `i8` fit 16 bits.
        unsafe {
            vpadalq_s16(
                sums.into(),
                vmulq_s16(
                    vreinterpretq_s16_s32(inputs.into()),
                    vreinterpretq_s16_s32(weights.into()),
                ),
            )
            .simd_into(self)
        }
    }

    #[inline(always)]
    fn multiply_high(self, left: Words, right: Words, offset: Words) -> Words {
        // SAFETY: the token proves the instructions.
        unsafe {
            let (left, right) = (left.into(), right.into());
            let low = vrshrn_n_s64::<32>(vmull_s32(vget_low_s32(left), vget_low_s32(right)));
            vaddq_s32(
                vrshrn_high_n_s64::<32>(low, vmull_high_s32(left, right)),
                offset.into(),
            )
            .simd_into(self)
        }
    }

    #[inline(always)]
    unsafe fn load_bytes(self, source: *const i8, count: usize) -> Words {
        // SAFETY: only `count` elements are read.
        unsafe { read_padded::<4>(source, count, 0) }
            .map(i32::from)
            .simd_into(self)
    }

    #[inline(always)]
    unsafe fn store_bytes(self, values: Words, target: *mut i8, count: usize) {
        let mut bytes = [0; 8];
        // SAFETY: only `count` elements are written.
        unsafe {
            vst1_s8(bytes.as_mut_ptr(), narrow(values, values));
            target.copy_from_nonoverlapping(bytes.as_ptr(), count);
        }
    }

    #[inline(always)]
    unsafe fn store_four(self, [a, b, c, d]: [Words; 4], targets: [*mut i8; 2]) {
        // SAFETY: the caller has room for two vectors' bytes at each target.
        unsafe {
            vst1_s8(targets[0], narrow(a, b));
            vst1_s8(targets[1], narrow(c, d));
        }
    }

    #[inline(always)]
    unsafe fn stage(self, source: *const i8, target: *mut u8, count: usize) {
        // SAFETY: the caller has `count` elements, and room for them as `i16`.
        (0..count)
            .for_each(|at| unsafe { *target.cast::<i16>().add(at) = (*source.add(at)).into() });
    }

    #[inline(always)]
    unsafe fn interleave(self, rows: [*const i8; 4], target: *mut i32, count: usize, _: i8) {
        // SAFETY: the caller has `count` elements in each row, and room for as many words.
        (0..count).for_each(|at| unsafe {
            *target.add(at).cast::<[i16; 2]>() =
                [(*rows[0].add(at)).into(), (*rows[1].add(at)).into()]
        });
    }
}
