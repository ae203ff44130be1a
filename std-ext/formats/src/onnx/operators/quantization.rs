//! From real numbers to integers, and back.

use super::elementwise::{SATURATES, convert};
use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    general("DequantizeLinear", dequantize).noting("Also from four-bit weights."),
    many("DynamicQuantizeLinear", |node| {
        Ok(quantize_dynamically(&node.input(0)?)?.into())
    }),
    one("QuantizeLinear", quantize).noting(SATURATES),
    general("com.microsoft.DequantizeLinear", dequantize).noting("Also from four-bit weights."),
    one("com.microsoft.QuantizeLinear", quantize).noting(SATURATES),
];

/// A scale or zero point, shaped to broadcast against `like`.
fn spread(node: &Node, parameter: &Tensor, like: &Tensor) -> Result<Tensor> {
    let axis = node.axis(1);
    match node.integer("block_size") {
        _ if product(parameter.shape()) == 1 => parameter.reshape([0; 0]),
        None | Some(0) => along(parameter, like, axis),
        Some(_) => {
            let (block, size) = (node.count("block_size", None)?, like.size(axis)?);
            parameter
                .repeat(axis, size.fixed().map_or(block, |size| size.min(block)))?
                .strided_slice(axis, 0, size, 1)
        }
    }
}

/// A zero point, unless it is known to be zero.
pub fn nonzero(zero_point: Option<Tensor>) -> Option<Tensor> {
    zero_point.filter(|zero_point| {
        zero_point
            .known_array()
            .is_none_or(|known| !known.scalars().all(Scalar::is_zero))
    })
}

/// Rounds half to even, adds the zero point, and saturates.
pub fn to_integers(scaled: &Tensor, zero_point: Option<Tensor>, dtype: DType) -> Result<Tensor> {
    plus(
        scaled.round()?.cast(scaled.dtype().computed())?,
        nonzero(zero_point),
    )?
    .cast(dtype)
}

/// The values less their zero point, in a dtype that holds the difference.
pub fn centred(values: &Tensor, zero_point: Option<Tensor>, dtype: DType) -> Result<Tensor> {
    nonzero(zero_point).map_or(Ok(values.clone()), |zero_point| {
        values.cast(dtype)?.sub(zero_point.cast(dtype))
    })
}

fn quantize(node: &Node) -> Result<Tensor> {
    let (input, scale, zero_point) = (node.input(0)?, node.input(1)?, node.optional(2)?);
    let dtype = zero_point
        .as_ref()
        .map(Tensor::dtype)
        .or(node.dtype("output_dtype")?)
        .unwrap_or(DType::U8);
    let precision = node
        .dtype("precision")?
        .unwrap_or(if scale.dtype().is_float() {
            scale.dtype()
        } else {
            DType::F64
        });
    let scaled = input
        .cast(precision)?
        .div(spread(node, &scale, &input)?.cast(precision))?;
    let zero_point = nonzero(zero_point)
        .map(|zero_point| spread(node, &zero_point, &input))
        .transpose()?;
    if dtype.is_float() {
        convert(node, &plus(scaled, zero_point)?, dtype)
    } else {
        to_integers(&scaled, zero_point, dtype)
    }
}

fn dequantize(node: &Node) -> Result<Vec<Value>> {
    let (values, scale, zero_point) = (
        node.widened(0)?.ok_or_else(|| missing_input(0))?,
        node.input(1)?,
        nonzero(node.widened(2)?),
    );
    let dtype = node.dtype("output_dtype")?.unwrap_or(scale.dtype());
    let offset = zero_point
        .as_ref()
        .map(|zero_point| spread(node, zero_point, &values))
        .transpose()?;
    let real = centred(
        &values,
        offset,
        if values.dtype().is_float() {
            DType::F32
        } else {
            DType::I32
        },
    )?
    .cast(dtype.computed())?
    .mul(spread(node, &scale, &values)?.cast(dtype.computed()))?
    .cast(dtype)?;

    let is_per_tensor = product(scale.shape()) == 1;
    if !matches!(values.dtype(), DType::I8 | DType::U8)
        || !is_per_tensor && node.flag("block_size", false)
    {
        return Ok(vec![Value::Tensor(real)]);
    }
    let axis = if is_per_tensor {
        None
    } else {
        Some(values.axis("dequantize", node.axis(1))?)
    };
    Ok(vec![Value::Dequantized(
        real,
        Quantized {
            values,
            scale,
            zero_point,
            axis,
        },
    )])
}

/// `u8` values with the scale and zero point that cover the input's range and zero.
pub fn quantize_dynamically(input: &Tensor) -> Result<[Tensor; 3]> {
    let (least, greatest) = (input.min(..)?.minimum(0)?, input.max(..)?.maximum(0)?);
    let range = greatest.sub(&least)?;
    let scale = range.not_equal(0)?.where_(&range.div(255)?, 1)?;
    let zero_point = to_integers(&least.neg()?.div(&scale)?, None, DType::U8)?;
    Ok([
        to_integers(&input.div(&scale)?, Some(zero_point.clone()), DType::U8)?,
        scale,
        zero_point,
    ])
}

/// The real numbers of an input, from the positions of it, its one scale and its one zero point.
pub fn dequantized_input(node: &Node, [values, scale, zero_point]: [usize; 3]) -> Result<Tensor> {
    let scale = node.input(scale)?.reshape([0; 0])?;
    centred(
        &node.input(values)?,
        node.scalar(zero_point)?,
        scale.dtype(),
    )?
    .cast(scale.dtype())?
    .mul(scale)
}
