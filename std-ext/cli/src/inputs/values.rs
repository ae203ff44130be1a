//! Gives numbers a port's dtype, without changing what they mean.

use super::file::Target;
use super::options::Meaning;
use anyhow::{Context, Result, bail, ensure};
use tensorplan::core::plan::Quantization;
use tensorplan::{Array, DType, Scalar};

/// From a file that states its dtype: floats are real, and the port's own integers are stored.
pub fn from_array(array: &Array, shape: &[usize], target: &Target) -> Result<Array> {
    let is_own = array.dtype() == target.dtype();
    let meaning = target.meaning().or(match array.dtype() {
        _ if is_own => Some(Meaning::Stored),
        dtype => dtype.is_float().then_some(Meaning::Real),
    });
    if is_own && quantization(meaning, target).is_none() {
        return Ok(Array::from_bytes(array.dtype(), shape, array.bytes())?);
    }
    convert(array.scalars(), meaning, shape, target, element)
}

/// From text, where only a fraction shows that the numbers are real. `place` names an index.
pub fn from_text(
    numbers: &[Scalar],
    shape: &[usize],
    target: &Target,
    place: impl Fn(usize) -> String,
) -> Result<Array> {
    let has_fraction = numbers.iter().any(|number| number.real().fract() != 0.0);
    let meaning = target.meaning().or(has_fraction.then_some(Meaning::Real));
    convert(numbers.iter().copied(), meaning, shape, target, place)
}

/// From pixels or samples, scaled as the user said. Plain integers are the nearest ones.
pub fn from_signal(
    values: impl Iterator<Item = f64>,
    shape: &[usize],
    target: &Target,
) -> Result<Array> {
    let meaning = target.meaning().or(Some(Meaning::Real));
    let rounds = target.dtype().is_integer() && quantization(meaning, target).is_none();
    let numbers = values.map(|value| Scalar::Real(if rounds { value.round() } else { value }));
    convert(numbers, meaning, shape, target, element)
}

fn element(index: usize) -> String {
    format!("element {index}")
}

/// How numbers with this meaning are to be quantised, if they are.
fn quantization(meaning: Option<Meaning>, target: &Target) -> Option<Quantization> {
    let applies = meaning != Some(Meaning::Stored) && target.dtype().is_integer();
    target.port.quantization.filter(|_| applies)
}

fn convert(
    numbers: impl Iterator<Item = Scalar>,
    meaning: Option<Meaning>,
    shape: &[usize],
    target: &Target,
    place: impl Fn(usize) -> String,
) -> Result<Array> {
    let (dtype, quantization) = (target.dtype(), quantization(meaning, target));
    if let (None, Some(Quantization { scale, zero_point })) = (meaning, quantization) {
        ensure!(
            (scale, zero_point) == (1.0, 0),
            "{target}, with the scale {scale} and the zero point {zero_point}, so whole numbers are \
             ambiguous; pass --values stored if they are quantised already, or --values real if not"
        );
    }
    let (mut array, mut clipped) = (Array::zeros(dtype, shape)?, 0);
    let elements = array.bytes_mut().chunks_exact_mut(dtype.size());
    for (index, (element, number)) in elements.zip(numbers).enumerate() {
        let converted = match quantization {
            Some(quantization) => quantize(number, quantization).inspect(|level| {
                clipped += usize::from(level.cast(dtype).real() != level.real());
            }),
            None => check_fit(number, dtype),
        };
        let converted = converted.with_context(|| format!("{target}: {}", place(index)))?;
        element.copy_from_slice(&converted.to_bytes(dtype)[..dtype.size()]);
    }
    if let Some(Quantization { scale, zero_point }) = quantization.filter(|_| clipped > 0) {
        let [least, greatest] = [f64::MIN, f64::MAX]
            .map(|end| scale * (Scalar::Real(end).cast(dtype).real() as f32 - zero_point as f32));
        target.note(format_args!(
            "{clipped} values were clipped to the range of {:?}, {least} to {greatest}",
            target.port.name
        ));
    }
    Ok(array)
}

/// As TensorFlow Lite's QUANTIZE does: in `f32`, with ties away from zero. The cast saturates.
fn quantize(number: Scalar, Quantization { scale, zero_point }: Quantization) -> Result<Scalar> {
    ensure!(!number.real().is_nan(), "NaN cannot be quantised");
    let steps = (check_fit(number, DType::F64)?.real() as f32 / scale).round();
    Ok(Scalar::Real(f64::from(steps) + f64::from(zero_point)))
}

/// A float may be rounded, but not to infinity. Nothing else may change.
fn check_fit(number: Scalar, dtype: DType) -> Result<Scalar> {
    if number.imaginary() != 0.0 && !dtype.is_complex() {
        bail!("it is a complex number");
    }
    let whole = |number| match number {
        Scalar::Signed(value) => Some(i128::from(value)),
        Scalar::Unsigned(value) => Some(i128::from(value)),
        _ => (number.real().fract() == 0.0).then_some(number.real() as i128),
    };
    let (value, cast) = (number.real(), number.cast(dtype));
    if dtype.is_float() || dtype.is_complex() {
        ensure!(
            cast.real().is_finite() || !value.is_finite(),
            "{value:e} is outside the range of {dtype}"
        );
    } else {
        let exact = whole(number).with_context(|| format!("{value} is not a whole number"))?;
        ensure!(
            whole(cast) == Some(exact),
            "{exact} is outside the range of {dtype}"
        );
    }
    Ok(number)
}
