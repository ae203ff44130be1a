//! From sums to outputs in six instructions, bit for bit as TensorFlow Lite has them.
//!
//! It takes `h = (x·M + 2³⁰) >> 31`, and divides `h` by `2ʳ`, rounding half away from zero.
//!
//! - If `2ᵗ` is the greatest power of two in `M`, and `K` is an odd multiple of `2³⁰⁻ᵗ`, the low
//!   word of `K·2M` is 2³¹. So the high word of `(x + K)·2M` is `h` plus a constant, already
//!   rounded. `K` joins the bias, and is large enough to make the product unsigned.
//! - The division is `(h + 2ʳ⁻¹ − [h < 0]) >> r`. The constant and the zero point join `2ʳ⁻¹`.
//! - When the clamp removes everything below the zero point, the sign is moot.

use crate::arch::{Int8Isa, load};
use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use std::ops::RangeInclusive;
use tensorplan_core::fixed_point::{Multiplier, OutputRange, multiply_q31};

/// What a layer's requantising takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Form(u64);

impl Form {
    /// Some channel has no [`Rescale`], so all go an element at a time.
    pub const SCALAR: Self = Self(0);
    /// All of a [`Rescale`], and a clamp.
    pub const SIGNED: Self = Self(1);
    /// No gain, no sign, and no clamp but saturation.
    pub const RECTIFIED: Self = Self(2);
}

/// The constants for one channel, or for each lane of a vector.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(transparent)]
pub struct Rescale<T = i32>(pub [T; RESCALE_WORDS]);

/// `2M`; the offset; `r`; the offset high word at which `h` is zero; and a shift to the left,
/// for multipliers from one up.
pub const RESCALE_WORDS: usize = 5;

impl Rescale {
    /// The rescale that is exact for these sums, and what must first be added to them.
    pub fn new(
        multiplier: Multiplier,
        zero_point: i8,
        sums: RangeInclusive<i64>,
    ) -> Option<(Self, i32)> {
        let Multiplier { mantissa, exponent } = multiplier;
        if mantissa < 0 || !(-31..30).contains(&exponent) {
            return None;
        }
        let (gain, shift) = (exponent.max(0), -exponent.min(0));
        let gained = |sum: i64| i32::try_from(i64::from(i32::try_from(sum).ok()?) << gain).ok();
        let (least, greatest) = (gained(*sums.start())?, gained(*sums.end())?);
        // A gain leaves the sum's low bits zero. If the unit is among them, nothing is rounded.
        let unit = 1 << 30u32.saturating_sub(mantissa.trailing_zeros());
        let odd = if unit < 1 << 30 {
            unit >> gain << gain
        } else {
            0
        };
        let key = [1 << 30, 3 << 30]
            .map(|base: i64| base + odd)
            .into_iter()
            .find(|key| {
                key + i64::from(least) >= 0 && key + i64::from(greatest) <= u32::MAX.into()
            })?;
        let zero = (i64::from(zero_point) << shift) + (1 << shift >> 1);
        let total = |sum| i32::try_from(i64::from(multiply_q31(sum, mantissa)) + zero).ok();
        total(least)
            .filter(|&total| total > i32::MIN)
            .and(total(greatest))?;
        let offset = zero - ((key * i64::from(mantissa)) >> 31);
        let sign_change = if shift > 0 {
            zero.clamp(i32::MIN.into(), i32::MAX.into()) as i32
        } else {
            i32::MIN
        };
        Some((
            Self([mantissa << 1, offset as i32, shift, sign_change, gain]),
            (key >> gain) as i32,
        ))
    }

    /// The rescale that gives `value` for every sum.
    pub fn constant(value: i8) -> Self {
        Self([0, value.into(), 0, i32::MIN, 0])
    }

    /// The multiplier as it is, for [`Form::SCALAR`].
    pub fn scalar(Multiplier { mantissa, exponent }: Multiplier) -> Self {
        Self([mantissa, exponent, 0, 0, 0])
    }

    /// Writes one lane of a vector's rescales, as [`load_rescale`] reads them.
    pub fn write_lane<S: Int8Isa>(&self, packed: &mut [i32], lane: usize) {
        for (row, word) in self.0.into_iter().enumerate() {
            packed[row * S::i32s::LEN + lane] = word;
        }
    }

    pub fn has_gain(&self) -> bool {
        self.0[4] > 0
    }

    #[inline(always)]
    pub fn splat<S: Int8Isa>(&self, simd: S) -> Rescale<S::i32s> {
        let mut vectors = [S::i32s::splat(simd, 0); RESCALE_WORDS];
        for (vector, word) in vectors.iter_mut().zip(self.0) {
            *vector = S::i32s::splat(simd, word);
        }
        Rescale(vectors)
    }
}

/// The rescales of a vector's lanes.
#[inline(always)]
pub unsafe fn load_rescale<S: Int8Isa>(simd: S, first: *const i32) -> Rescale<S::i32s> {
    let mut vectors = [S::i32s::splat(simd, 0); RESCALE_WORDS];
    for (row, vector) in vectors.iter_mut().enumerate() {
        // SAFETY: the caller has the rows there.
        *vector = unsafe { load(simd, first.add(row * S::i32s::LEN)) };
    }
    Rescale(vectors)
}

/// The results have their zero point, and are still to be saturated and clamped.
#[inline(always)]
pub fn rescale<S: Int8Isa, const SIGNED: bool>(
    simd: S,
    rescale: &Rescale<S::i32s>,
    sums: S::i32s,
) -> S::i32s {
    let Rescale([multiplier, offset, shift, sign_change, gain]) = *rescale;
    let total = simd.multiply_high(if SIGNED { sums << gain } else { sums }, multiplier) + offset;
    match SIGNED {
        true => total.simd_lt(sign_change).select(total - 1, total) >> shift,
        false => total >> shift,
    }
}

#[inline(always)]
pub fn clamp<S: Int8Isa>(values: S::i8s, range: OutputRange) -> S::i8s {
    values.max(range.min).min(range.max)
}
