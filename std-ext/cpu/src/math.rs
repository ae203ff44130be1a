//! Elementary functions without branches or tables, so that loops over them vectorise.
//!
//! `scripts/fit_polynomials.py` gives the coefficients. `docs/numerics.md` states the
//! error bounds, and the tests hold the functions to them.
#![allow(clippy::approx_constant)]

use fearless_simd::prelude::*;
use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

/// `(eʳ − 1 − r) / r²`, for `|r| ≤ ln 2 / 2`.
const EXPM1: [f32; 5] = [0.0013946439, 0.008366577, 0.04166628, 0.16666543, 0.5];
/// `(2·atanh(s) / s − 2) / s²`, in `s²`.
const ATANH: [f32; 3] = [0.29897463, 0.39976653, 0.6666678];
/// `erf(x) / x − 1`, in `x²`, up to 1.
const ERF_NEAR: [f32; 7] = [
    7.889123e-05,
    -0.0008020842,
    0.005189535,
    -0.026854444,
    0.112836,
    -0.37612626,
    0.12837917,
];
/// `ln erfc(x)`, from 1 to 4.
const LOG_ERFC: [f32; 7] = [
    0.00018557398,
    -0.002939607,
    0.021805316,
    -0.103037365,
    -0.6382257,
    -1.12704,
    -0.00035372036,
];
/// The logarithm of the normal distribution's upper tail, up to 6.
const LOG_TAIL: [f32; 9] = [
    -8.413975e-07,
    1.4192526e-05,
    -6.970974e-05,
    -0.00022873553,
    0.0050558024,
    -0.036486648,
    -0.31827,
    -0.79788846,
    -0.6931471,
];

/// ln 2, as a part with few bits and the rest.
const LN_2: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];

/// Adding this leaves a float's nearest integer in its low bits.
const ROUNDER: f32 = 1.5 * (1 << 23) as f32;

const INVERSE_FACTORIALS: [f64; 14] = {
    let (mut terms, mut index) = ([1.0; 14], 1);
    while index < terms.len() {
        terms[index] = terms[index - 1] / index as f64;
        index += 1;
    }
    terms
};

#[inline(always)]
fn polynomial<const N: usize>(coefficients: [f32; N], x: f32) -> f32 {
    let mut sum = coefficients[0];
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

/// `x`, no greater than `bound`. NaN stays NaN, here and below.
#[inline(always)]
fn at_most(x: f32, bound: f32) -> f32 {
    if bound < x { bound } else { x }
}

#[inline(always)]
fn at_least(x: f32, bound: f32) -> f32 {
    if bound > x { bound } else { x }
}

/// `n` and `m` such that `eˣ = 2ⁿ · (1 + m)`. Only the low bits of `n` count.
#[inline(always)]
fn split_exp(x: f32) -> (i32, f32) {
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let n = rounded - ROUNDER;
    let r = n.mul_add(-LN_2[1], n.mul_add(-LN_2[0], x));
    (
        rounded.to_bits() as i32,
        (r * r).mul_add(polynomial(EXPM1, r), r),
    )
}

#[inline(always)]
fn power_of_two(n: i32) -> f32 {
    f32::from_bits(((n << 23) as u32).wrapping_add(1f32.to_bits()))
}

/// `eˣ`, where the result is a normal number.
#[inline(always)]
fn moderate_exp(x: f32) -> f32 {
    let (n, m) = split_exp(x);
    m.mul_add(power_of_two(n), power_of_two(n))
}

#[inline(always)]
pub fn exp(x: f32) -> f32 {
    let (n, m) = split_exp(at_most(at_least(x, -104.0), 89.0));
    // In two factors, so that results overflow and become subnormal as they should.
    let (half, other_half) = (power_of_two(n >> 1), power_of_two(n - (n >> 1)));
    m.mul_add(half, half) * other_half
}

/// `eˣ` for an `x` that is not positive, with zero for a subnormal result. Such an `x` is a rounded
/// difference, so one part of ln 2 is enough.
#[inline(always)]
pub fn decay<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let biased = x.mul_add(LOG2_E, ROUNDER + 127.0);
    let r = (biased - (ROUNDER + 127.0)).mul_add(-std::f32::consts::LN_2, x);
    let mut series = S::f32s::splat(simd, EXPM1[0]);
    for coefficient in [EXPM1[1], EXPM1[2], EXPM1[3], EXPM1[4], 1.0, 1.0] {
        series = series.mul_add(r, coefficient);
    }
    x.simd_lt(-87.3).select(
        S::f32s::splat(simd, 0.0),
        series * S::f32s::from_bits(biased.to_bits() << 23),
    )
}

#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    let small = exp(-x.abs());
    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
}

#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    let (n, m) = split_exp(2.0 * at_most(x.abs(), 10.0));
    let expm1 = m.mul_add(power_of_two(n), power_of_two(n) - 1.0);
    (expm1 / (expm1 + 2.0)).copysign(x)
}

#[inline(always)]
pub fn erf(x: f32) -> f32 {
    let magnitude = at_most(x.abs(), 4.0);
    let near = polynomial(ERF_NEAR, magnitude * magnitude).mul_add(magnitude, magnitude);
    let far = 1.0 - moderate_exp(polynomial(LOG_ERFC, magnitude));
    (if magnitude < 1.0 { near } else { far }).copysign(x)
}

#[inline(always)]
pub fn gelu(x: f32) -> f32 {
    let tail = moderate_exp(polynomial(LOG_TAIL, at_most(x.abs(), 6.0)));
    let tail = if x.abs() > 6.0 { 0.0 } else { tail };
    x * if x < 0.0 { tail } else { 1.0 - tail }
}

#[inline(always)]
pub fn log(x: f32) -> f32 {
    let (normal, bias) = if x < f32::MIN_POSITIVE {
        (x * (1 << 23) as f32, 23)
    } else {
        (x, 0)
    };
    // x = 2ⁿ · (1 + f), with 1 + f between √½ and √2; and ln(1 + f) = 2·atanh(f / (2 + f)).
    let n = (normal.to_bits() as i32).wrapping_sub(FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let f = f32::from_bits(normal.to_bits().wrapping_sub((n << 23) as u32)) - 1.0;
    let (s, n) = (f / (2.0 + f), (n - bias) as f32);
    let correction = s * (s * s).mul_add(polynomial(ATANH, s * s), -f);
    let result = n.mul_add(LN_2[0], f + n.mul_add(LN_2[1], correction));
    let special = if x == 0.0 {
        f32::NEG_INFINITY
    } else if x < 0.0 {
        f32::NAN
    } else {
        x
    };
    if x > 0.0 && x < f32::INFINITY {
        result
    } else {
        special
    }
}

/// `x / 2π` less its nearest integer. `1 / 2π` is cut into pieces of 28 bits, so that each
/// product, and so each fraction, is exact for every `x`.
#[inline(always)]
fn turns(x: f32) -> f64 {
    const PIECES: [f64; 7] = [
        0.15915494039654732,
        2.6953480142255515e-09,
        4.038449450981451e-18,
        1.9241762118391763e-26,
        4.1707168783816406e-35,
        3.8770419007437455e-43,
        1.7634897189248905e-52,
    ];
    let (fraction, mut sum) = (|turns: f64| turns - turns.round_ties_even(), 0.0);
    for piece in PIECES {
        sum += fraction(f64::from(x) * piece);
    }
    fraction(sum)
}

/// `sin 2πt`, for `|t| ≤ ¼`, by its Taylor series.
#[inline(always)]
fn sine_of_turns(turns: f64) -> f32 {
    let (angle, mut series) = (turns * std::f64::consts::TAU, 0f64);
    for power in [13, 11, 9, 7, 5, 3, 1] {
        series = series.mul_add(-angle * angle, INVERSE_FACTORIALS[power]);
    }
    (series * angle) as f32
}

#[inline(always)]
pub fn sin(x: f32) -> f32 {
    let turns = turns(x);
    let sine = sine_of_turns(if turns.abs() > 0.25 {
        0.5f64.copysign(turns) - turns
    } else {
        turns
    });
    if x == 0.0 { x } else { sine }
}

#[inline(always)]
pub fn cos(x: f32) -> f32 {
    sine_of_turns(0.25 - turns(x).abs())
}

/// `eˣ` in double precision, by its Taylor series.
#[inline(always)]
pub fn exp_f64(x: f64) -> f64 {
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
    const LN_2: [f64; 2] = [std::f64::consts::LN_2, 2.319_046_813_846_299_6e-17];
    let x = x.clamp(-746.0, 710.0);
    let rounded = x.mul_add(std::f64::consts::LOG2_E, ROUNDER);
    let n = rounded - ROUNDER;
    let (r, mut series) = (n.mul_add(-LN_2[1], n.mul_add(-LN_2[0], x)), 0f64);
    for &term in INVERSE_FACTORIALS.iter().rev() {
        series = series.mul_add(r, term);
    }
    let power = |n: u64| f64::from_bits((n << 52).wrapping_add(1f64.to_bits()));
    let n = rounded.to_bits();
    series * power(n >> 1) * power(n - (n >> 1))
}
