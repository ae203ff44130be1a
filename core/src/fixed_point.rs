//! TensorFlow Lite's integer arithmetic, which every int8 kernel must equal bit for bit.

use bytemuck::{Pod, Zeroable};

/// A non-negative real factor: `mantissa · 2^(exponent − 31)`.
///
/// ```
/// use tensorplan_core::fixed_point::Multiplier;
///
/// // 5 / 4 is rounded twice: 2.5 becomes 3, and then 1.5 becomes 2.
/// assert_eq!(Multiplier::from_real(0.25).apply(5), 2);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Multiplier {
    /// Zero, or at least 2³⁰.
    pub mantissa: i32,
    /// From −31 to 31.
    pub exponent: i32,
}

impl Multiplier {
    /// One half.
    pub const HALF: Self = Self {
        mantissa: 1 << 30,
        exponent: 0,
    };

    /// The multiplier nearest to `real`. Factors below 2⁻³² become zero.
    pub fn from_real(real: f64) -> Self {
        let (fraction, mut exponent) = libm::frexp(real);
        let mut mantissa = libm::round(fraction * (1u64 << 31) as f64) as i64;
        if mantissa == 1 << 31 {
            mantissa /= 2;
            exponent += 1;
        }
        match exponent {
            ..-31 => Self::default(),
            32.. => Self {
                mantissa: i32::MAX,
                exponent: 31,
            },
            _ => Self {
                mantissa: mantissa as i32,
                exponent,
            },
        }
    }

    /// `value` times this factor, rounded first half up and then half away from zero.
    #[inline(always)]
    pub fn apply(self, value: i32) -> i32 {
        let scaled = value << self.exponent.clamp(0, 31);
        rounding_shift(
            multiply_q31(scaled, self.mantissa),
            -self.exponent.clamp(-31, 0) as u32,
        )
    }

    /// A 64-bit sum times this factor, which is first rounded to 16 bits. The product is
    /// rounded once, half up.
    #[inline(always)]
    pub fn apply_wide(self, value: i64) -> i64 {
        let (mantissa, shift) = self.narrowed();
        (value.wrapping_mul(mantissa.into()) >> (shift - 1)).wrapping_add(1) >> 1
    }

    /// The factor as a 16-bit mantissa, over two to a positive power.
    #[inline(always)]
    pub fn narrowed(self) -> (i16, u32) {
        let mantissa = self.mantissa.saturating_add(1 << 15) >> 16;
        (mantissa as i16, (15 - self.exponent.clamp(-31, 14)) as u32)
    }
}

/// The last stage of an int8 operator: add the zero point, then clamp. A fused
/// ReLU or ReLU6 is a narrower clamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C, align(4))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct OutputRange {
    /// The value that stands for zero.
    pub zero_point: i8,
    /// The least result.
    pub min: i8,
    /// The greatest result.
    pub max: i8,
    #[cfg_attr(feature = "serde", serde(skip))]
    padding: u8,
}

impl OutputRange {
    /// Results from `min` to `max`.
    pub const fn new(zero_point: i8, min: i8, max: i8) -> Self {
        Self {
            zero_point,
            min,
            max,
            padding: 0,
        }
    }

    /// Results over all of `i8`.
    pub const fn full(zero_point: i8) -> Self {
        Self::new(zero_point, i8::MIN, i8::MAX)
    }

    /// Whether saturating to `i8` is all the clamping that is needed.
    pub const fn is_full(self) -> bool {
        self.min == i8::MIN && self.max == i8::MAX
    }

    /// `value`, clamped.
    #[inline(always)]
    pub fn clamp(self, value: i32) -> i8 {
        value.max(self.min.into()).min(self.max.into()) as i8
    }

    /// `value` plus the zero point, clamped.
    #[inline(always)]
    pub fn finish(self, value: i32) -> i8 {
        self.clamp(value.saturating_add(self.zero_point.into()))
    }
}

/// The product of two Q0.31 numbers, rounded half up. At most one may be `i32::MIN`.
#[inline(always)]
pub fn multiply_q31(left: i32, right: i32) -> i32 {
    ((i64::from(left) * i64::from(right) + (1 << 30)) >> 31) as i32
}

/// `value / 2^shift`, rounded half away from zero, for a shift below 32.
#[inline(always)]
pub fn rounding_shift(value: i32, shift: u32) -> i32 {
    let mask = ((1u32 << shift) - 1) as i32;
    let threshold = (mask >> 1) + i32::from(value < 0);
    (value >> shift) + i32::from(value & mask > threshold)
}

/// `eˣ` in Q0.31, for `x ≤ 0` with up to five bits before its point.
pub fn exp_of_negative(x: i32, integer_bits: u32) -> i32 {
    const EXP_OF_MINUS_AN_EIGHTH: i32 = 1_895_147_668;
    const THIRD: i32 = 715_827_883;
    /// `exp(−2ᵏ)` for k from −2 to 4.
    const POWERS: [i32; 7] = [
        1_672_461_947,
        1_302_514_674,
        790_015_084,
        290_630_308,
        39_332_535,
        720_401,
        242,
    ];
    if x >= 0 {
        return i32::MAX;
    }
    // A Taylor series about −1/8 covers [−1/4, 0); each bit of the rest is a factor.
    let quarter = 1 << (29 - integer_bits);
    let fraction = (x & (quarter - 1)) - quarter;
    let y = (fraction << integer_bits) + (1 << 28);
    let square = multiply_q31(y, y);
    let (cube, fourth) = (multiply_q31(square, y), multiply_q31(square, square));
    let higher = multiply_q31(rounding_shift(fourth, 2) + cube, THIRD) + square;
    let series = y + rounding_shift(higher, 1);
    let near = EXP_OF_MINUS_AN_EIGHTH.wrapping_add(multiply_q31(EXP_OF_MINUS_AN_EIGHTH, series));
    let quarters = (fraction - x) / quarter;
    let factors = POWERS
        .iter()
        .enumerate()
        .filter(|(bit, _)| quarters >> bit & 1 == 1);
    factors.fold(near, |product, (_, &factor)| multiply_q31(product, factor))
}

/// `1 / (1 + x)` in Q0.31, for `0 ≤ x < 1` in Q0.31, by three Newton steps in Q2.29.
pub fn reciprocal_of_one_plus(x: i32) -> i32 {
    const ONE: i32 = 1 << 29;
    const FORTY_EIGHT_SEVENTEENTHS: i32 = 1_515_870_810;
    const THIRTY_TWO_SEVENTEENTHS: i32 = 1_010_580_540;
    let half = ((i64::from(x) + (1 << 31)) / 2) as i32;
    let mut estimate = FORTY_EIGHT_SEVENTEENTHS + multiply_q31(half, -THIRTY_TWO_SEVENTEENTHS);
    for _ in 0..3 {
        let error = ONE - multiply_q31(half, estimate);
        estimate += multiply_q31(estimate, error) << 2;
    }
    estimate.saturating_add(estimate)
}
