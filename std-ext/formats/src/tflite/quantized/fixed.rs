//! Fixed-point arithmetic on `i64` tensors whose values fit 32 bits. `Qm.n` has `m` bits
//! before the point and `n` after it.

use tensorplan_core::DType;
use tensorplan_core::fixed_point::Multiplier;
use tensorplan_graph::{Operand, Result, Tensor};

const SQRT_HALF: i32 = 1_518_500_250;

/// One value, which broadcasts. The compiler would not fold a whole tensor of it.
pub fn scalar(value: i64) -> Result<Tensor> {
    Tensor::full(value, DType::I64, [0; 0])
}

/// [`Multiplier::apply`], with its two roundings merged into one addend.
pub fn rescale(values: &Tensor, multiplier: Multiplier) -> Result<Tensor> {
    let Multiplier { mantissa, exponent } = multiplier;
    if exponent >= 0 {
        return multiply(values, i64::from(mantissa) << exponent);
    }
    let (products, halves) = (values.mul(mantissa)?, (1i64 << 30) + (1 << (30 - exponent)));
    let addend = products
        .less(0)?
        .where_(&scalar(halves - (1 << 31))?, halves)?;
    products.add(addend)?.shift_right(31 - exponent)
}

/// [`Multiplier::apply_wide`].
pub fn rescale_wide(values: &Tensor, multiplier: Multiplier) -> Result<Tensor> {
    let (mantissa, shift) = multiplier.narrowed();
    values
        .mul(mantissa)?
        .add(1i64 << (shift - 1))?
        .shift_right(shift)
}

/// [`Multiplier::apply`], with a mantissa and an exponent that may vary.
pub fn rescale_by(values: &Tensor, mantissa: impl Operand, exponent: &Tensor) -> Result<Tensor> {
    let scaled = multiply(&values.shift_left(exponent.relu()?)?, mantissa)?;
    rounding_shift(&scaled, exponent.neg()?.relu()?)
}

/// The product with a Q0.31 number, rounded half up.
pub fn multiply(left: &Tensor, right: impl Operand) -> Result<Tensor> {
    left.mul(right)?.add(1 << 30)?.shift_right(31)
}

/// `values / 2^shift`, rounded half away from zero.
pub fn rounding_shift(values: &Tensor, shift: impl Operand) -> Result<Tensor> {
    let (shift, is_negative) = (shift.beside(values)?, values.less(0)?.cast(DType::I64)?);
    let half = scalar(1)?
        .shift_left(&shift)?
        .sub(is_negative)?
        .shift_right(1)?;
    values.add(half)?.shift_right(shift)
}

fn saturating_shift(values: &Tensor, shift: impl Operand) -> Result<Tensor> {
    values.shift_left(shift)?.clamp(i32::MIN, i32::MAX)
}

/// The bits that each value needs, from none for zero up to 31.
pub fn bit_length(values: &Tensor) -> Result<Tensor> {
    // One less than the length is the greatest shift that leaves anything.
    let mut shift = scalar(0)?;
    for step in [16, 8, 4, 2, 1] {
        let further = shift.add(step)?;
        shift = values
            .shift_right(&further)?
            .greater(0)?
            .where_(&further, &shift)?;
    }
    shift.add(values.minimum(1)?)
}

/// Positive values, moved up to have 31 bits.
pub fn normalize(values: &Tensor, bits: &Tensor) -> Result<Tensor> {
    values.shift_left(bits.neg()?.add(31)?)
}

/// [`reciprocal_of_one_plus`](tensorplan_core::fixed_point::reciprocal_of_one_plus), given
/// half of `1 + x` in Q0.31.
pub fn reciprocal_of_twice(half: &Tensor) -> Result<Tensor> {
    let mut estimate = multiply(half, -1_010_580_540)?.add(1_515_870_810)?;
    for _ in 0..3 {
        let error = multiply(half, &estimate)?.neg()?.add(1 << 29)?;
        estimate = estimate.add(multiply(&estimate, error)?.shift_left(2)?)?;
    }
    saturating_shift(&estimate, 1)
}

/// The mantissa and the exponent of `1 / √value`, by five Newton steps in Q3.28. Values
/// below two give one.
pub fn inverse_square_root(values: &Tensor) -> Result<(Tensor, Tensor)> {
    let pairs = bit_length(values)?.neg()?.add(31)?.shift_right(1)?;
    let half = rounding_shift(&values.shift_left(pairs.mul(2)?)?.shift_right(3)?, 1)?;
    let mut estimate = scalar(1 << 28)?;
    for _ in 0..5 {
        let cube = saturating_shift(&multiply(&multiply(&estimate, &estimate)?, &estimate)?, 6)?;
        let next = multiply(&estimate, 3 << 27)?.sub(multiply(&half, cube)?)?;
        estimate = saturating_shift(&next, 3)?;
    }
    let (exponent, is_usual) = (pairs.sub(12)?, values.greater(1)?);
    let mantissa = multiply(&estimate, SQRT_HALF)?.shift_left(exponent.relu()?)?;
    Ok((is_usual.where_(&mantissa, i32::MAX)?, exponent.minimum(0)?))
}

/// `ln x` in Q5.26, for `x ≥ 1` in Q12.19.
pub fn logarithm(values: &Tensor) -> Result<Tensor> {
    const LN_2: i32 = 1_488_522_236;
    const FOURTH_ROOT_OF_HALF: i32 = 1_805_811_301;
    // x = 2^power · r, where the power is in Q6.25 and r lies around the fourth root of a half.
    let (bits, lesser_bits) = (
        bit_length(values)?,
        bit_length(&multiply(values, SQRT_HALF)?)?,
    );
    let power_of = |bits: &Tensor, quarters: i32| bits.sub(20)?.shift_left(25)?.add(quarters << 23);
    let power = power_of(&bits, 1)?.maximum(power_of(&lesser_bits, 3)?)?;
    let r = saturating_shift(&multiply(&normalize(values, &bits)?, SQRT_HALF)?, 1)?
        .minimum(normalize(values, &lesser_bits)?.minimum(i32::MAX)?)?;
    // A rational approximation gives the logarithm of r.
    let mean = r.add(FOURTH_ROOT_OF_HALF)?.add(1)?.shift_right(1)?;
    let q = r.sub(FOURTH_ROOT_OF_HALF)?.mul(2)?;
    let square = multiply(&q, &q)?;
    let numerator = multiply(&q, &r)?.add(multiply(&multiply(&q, &square)?, 117_049_297)?)?;
    let factor = q.add(1_057_819_769)?.add(multiply(&square, 127_690_142)?)?;
    let excess = multiply(&mean, factor)?.add(multiply(&q, 638_450_708)?)?;
    let reciprocal = reciprocal_of_twice(&excess.add(1i64 << 31)?.shift_right(1)?)?;
    let quotient = multiply(&rounding_shift(&numerator, 6)?, reciprocal)?;
    saturating_shift(&multiply(&power, LN_2)?.add(quotient)?, 1)
}
