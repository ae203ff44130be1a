//! NEON. Staging widens inputs to 16 bits, since the dot product extension is optional.

use super::{Int8Isa, Isa};
use fearless_simd::{Level, Neon, i8x16, i32x4, prelude::*};
use std::arch::aarch64::*;

type Elements = i8x16<Neon>;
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

impl Int8Isa for Neon {
    const DEPTH: usize = 2;

    #[inline(always)]
    fn dot(self, sums: Words, inputs: Words, weights: Words) -> Words {
        // SAFETY: the token proves the instructions. A byte times an `i8` fits 16 bits.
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
    fn multiply_high(self, left: Words, right: Words) -> Words {
        // SAFETY: the token proves the instructions.
        unsafe {
            let (left, right) = (
                vreinterpretq_u32_s32(left.into()),
                vreinterpretq_u32_s32(right.into()),
            );
            let low = vmull_u32(vget_low_u32(left), vget_low_u32(right));
            let high = vmull_high_u32(left, right);
            vuzp2q_s32(vreinterpretq_s32_u64(low), vreinterpretq_s32_u64(high)).simd_into(self)
        }
    }

    #[inline(always)]
    fn pack(self, [a, b, c, d]: [Words; 4]) -> Elements {
        a.saturating_narrow(b)
            .saturating_narrow(c.saturating_narrow(d))
    }

    #[inline(always)]
    fn in_order(self, packed: Elements) -> Elements {
        packed
    }

    #[inline(always)]
    fn out_of_order(self, elements: Elements) -> Elements {
        elements
    }

    #[inline(always)]
    fn unpack(self, left: Elements, right: Elements) -> [Words; 4] {
        let (low, high) = left.interleave(right);
        let ((a, b), (c, d)) = (low.cast_unsigned().widen(), high.cast_unsigned().widen());
        [a.bitcast(), b.bitcast(), c.bitcast(), d.bitcast()]
    }
}
