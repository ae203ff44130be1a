//! Requantising in four or five instructions, where that is provably exact.
//!
//! TensorFlow Lite takes `h = (x·M + 2³⁰) >> 31`, and then divides `h` by `2ʳ`,
//! rounding half away from zero. Three rewrites shorten that:
//!
//! - `2M − 2³²` fits an `i32`, and `h` is `x` plus the rounded high word of `x`
//!   times it, which is what one `smmlar` computes.
//! - The division is `(h + 2ʳ⁻¹ − [x < 0]) >> r`. The zero point, shifted left by
//!   `r`, joins that constant, provided the sum cannot overflow.
//! - When the clamp removes everything below the zero point, the sign is moot.

use crate::fixed_point::{Multiplier, OutputRange, multiply_q31};
use bytemuck::{Pod, Zeroable};
use core::ops::RangeInclusive;

/// How much has been proved about a step's requantising.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Tier(u32);

impl Tier {
    /// Nothing: each [`Rescale`] is a plain [`Multiplier`].
    pub const GENERAL: Self = Self(0);
    /// Each [`Rescale`] is in the short form.
    pub const SIGNED: Self = Self(1);
    /// As [`Self::SIGNED`], and negative sums all clamp to the least result.
    pub const RECTIFIED: Self = Self(2);

    /// The best tier for short-form rescales into `output`.
    pub(super) fn proved(output: OutputRange) -> Self {
        if output.min >= output.zero_point {
            Self::RECTIFIED
        } else {
            Self::SIGNED
        }
    }

    pub(super) fn is_known(self) -> bool {
        self.0 <= Self::RECTIFIED.0
    }
}

/// The constants that take a sum to an output, in the order that `ldm` loads them.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Rescale {
    /// `2M − 2³²`.
    pub multiplier: i32,
    /// `2ʳ⁻¹ + zero point · 2ʳ`.
    pub offset: i32,
    /// `r`.
    pub shift: i32,
}

impl Rescale {
    /// The short form, if it is exact for every sum in `sums`.
    pub(super) fn prove(
        multiplier: Multiplier,
        zero_point: i8,
        sums: RangeInclusive<i32>,
    ) -> Option<Self> {
        let Multiplier { mantissa, exponent } = multiplier;
        if mantissa < 1 << 30 || !(-31..0).contains(&exponent) {
            return None;
        }
        let shift = -exponent;
        let offset = (2 * i64::from(zero_point) + 1) << (shift - 1);
        let total = |sum| i64::from(multiply_q31(sum, mantissa)) + offset;
        let fits = total(*sums.start()) > i32::MIN.into() && total(*sums.end()) <= i32::MAX.into();
        fits.then_some(Self {
            multiplier: mantissa << 1,
            offset: offset as i32,
            shift,
        })
    }

    /// The short form that takes a sum of zero to `value`, and any other even sum
    /// to `value` plus half of it.
    pub(super) fn halving(value: i8) -> Self {
        Self {
            multiplier: 0,
            offset: 2 * i32::from(value) + 1,
            shift: 1,
        }
    }

    /// The form for [`Tier::GENERAL`].
    pub(super) fn general(multiplier: Multiplier) -> Self {
        Self {
            multiplier: multiplier.mantissa,
            offset: 0,
            shift: multiplier.exponent,
        }
    }

    /// Applies the short form. The result has its zero point but is not clamped.
    #[inline(always)]
    pub fn apply(&self, sum: i32) -> i32 {
        let high = ((i64::from(sum) * i64::from(self.multiplier) + (1 << 31)) >> 32) as i32;
        let rest = sum.wrapping_add(self.offset).wrapping_add(sum >> 31);
        high.wrapping_add(rest).wrapping_shr(self.shift as u32)
    }

    /// Applies the form for [`Tier::GENERAL`], through to the output.
    #[inline(always)]
    pub fn apply_general(&self, sum: i32, output: OutputRange) -> i8 {
        output.finish(
            Multiplier {
                mantissa: self.multiplier,
                exponent: self.shift,
            }
            .apply(sum),
        )
    }
}
