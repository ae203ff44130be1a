//! Products and convolutions of 8-bit integers, which are summed exactly in `i32`.

use super::convolution::{self, SPATIAL, with_bias};
use super::prelude::*;
use super::products::transposed_if;
use super::quantization::{centred, nonzero, quantize_dynamically, to_integers};
use super::slicing::padded;
use super::windows::Windows;
use tensorplan_graph::ConvOptions;

pub const OPERATORS: &[Operator] = &[
    one("ConvInteger", |node| {
        let (input, weights) = (node.input(0)?, node.input(1)?);
        conv(
            node,
            [&input, &weights],
            [node.optional(2)?, node.optional(3)?],
            &convolution::windows(node, &input, &weights)?,
        )
    })
    .noting(SPATIAL),
    one("MatMulInteger", |node| {
        matmul(
            &node.input(0)?,
            node.optional(2)?,
            &node.input(1)?,
            node.optional(3)?,
        )
    }),
    one("QLinearConv", linear_conv).noting(SPATIAL),
    one("QLinearMatMul", linear_matmul),
];

/// The longest sum of products of two centred bytes that cannot overflow.
const MAX_DEPTH: usize = i32::MAX as usize / (255 * 255);

/// A vector with a value for each row, as a column.
fn per_row(parameter: Tensor) -> Result<Tensor> {
    if parameter.rank() == 1 && parameter.size(0)? != 1 {
        parameter.unsqueeze(1)
    } else {
        Ok(parameter)
    }
}

/// `(left − left_zero) · (right − right_zero)`. The zero points are taken off the sums, so that
/// the factors stay bytes.
pub fn matmul(
    left: &Tensor,
    left_zero: Option<Tensor>,
    right: &Tensor,
    right_zero: Option<Tensor>,
) -> Result<Tensor> {
    let (left_zero, right_zero) = (
        nonzero(left_zero).map(per_row).transpose()?,
        nonzero(right_zero),
    );
    if left.rank() < 2 || right.rank() < 2 {
        return centred(left, left_zero, DType::I16)?.matmul_wide(&centred(
            right,
            right_zero,
            DType::I16,
        )?);
    }
    let mut sums = left.matmul_wide(right)?;
    if let Some(zero) = &left_zero {
        sums = sums.sub(
            right
                .cast(DType::I32)?
                .sum(Keep(-2))?
                .mul(zero.cast(DType::I32)),
        )?;
    }
    if let Some(zero) = right_zero {
        sums = sums.sub(
            centred(left, left_zero, DType::I32)?
                .cast(DType::I32)?
                .sum(Keep(-1))?
                .mul(zero.cast(DType::I32)),
        )?;
    }
    Ok(sums)
}

/// The real product of two factors with these scales and zero points.
pub fn scaled_matmul(
    [left, right]: [&Tensor; 2],
    [left_scale, right_scale]: [Tensor; 2],
    [left_zero, right_zero]: [Option<Tensor>; 2],
) -> Result<Tensor> {
    let scale = per_row(left_scale)?.mul(right_scale)?;
    matmul(left, left_zero, right, right_zero)?
        .cast(DType::F32)?
        .mul(scale.cast(DType::F32))?
        .cast(scale.dtype())
}

/// The product of real rows, which are quantised to their own range, and quantised weights.
pub fn dynamic_matmul(
    rows: &Tensor,
    weights: &Tensor,
    scale: Tensor,
    zero_point: Option<Tensor>,
) -> Result<Tensor> {
    let [values, own_scale, own_zero_point] = quantize_dynamically(rows)?;
    scaled_matmul(
        [&values, weights],
        [own_scale, scale],
        [Some(own_zero_point), zero_point],
    )
}

/// As for [`matmul`], the image stays bytes. Weights that have a zero point take sixteen bits.
fn conv(
    node: &Node,
    [input, weights]: [&Tensor; 2],
    [input_zero, weight_zero]: [Option<Tensor>; 2],
    windows: &Windows,
) -> Result<Tensor> {
    let weights = centred(
        weights,
        weight_zero
            .map(|zero| along(&zero, weights, 0))
            .transpose()?,
        DType::I16,
    )?;
    let Some(zero) = nonzero(input_zero) else {
        return input.conv_wide(&weights, windows.options());
    };
    let (zero, amounts) = (
        zero.reshape([0; 0])?,
        windows.padding.iter().map(|amounts| amounts.map(Dim::from)),
    );
    let sums = padded(node, input.clone(), (2..).zip(amounts), &zero, None)?.conv_wide(
        &weights,
        ConvOptions {
            padding: &[],
            ..windows.options()
        },
    )?;
    let offsets = weights
        .cast(DType::I32)?
        .flatten_from(1)?
        .sum(1)?
        .mul(zero.cast(DType::I32))?;
    sums.sub(along(&offsets, &sums, 1))
}

/// From sums to the integers whose scale and zero point are at `position` and just after it.
pub fn requantize(node: &Node, sums: &Tensor, scale: Tensor, position: usize) -> Result<Tensor> {
    let (factor, zero_point) = (
        scale.div(node.input(position)?.cast(DType::F32))?,
        node.input(position + 1)?,
    );
    to_integers(
        &sums.cast(DType::F32)?.mul(factor)?,
        Some(zero_point.clone()),
        zero_point.dtype(),
    )
}

fn linear_conv(node: &Node) -> Result<Tensor> {
    let (input, weights) = (node.input(0)?, node.input(3)?);
    let sums = conv(
        node,
        [&input, &weights],
        [node.optional(2)?, node.optional(5)?],
        &convolution::windows(node, &input, &weights)?,
    )?;
    let scale = along(&node.input(1)?.mul(node.input(4)?)?, &sums, 1)?;
    requantize(node, &with_bias(sums, node.optional(8)?)?, scale, 6)
}

fn linear_matmul(node: &Node) -> Result<Tensor> {
    let (left, right) = (node.input(0)?, node.input(3)?);
    require(
        left.dtype().is_integer() && right.dtype().is_integer(),
        "8-bit floats are not supported here",
    )?;
    let scale = per_row(node.input(1)?)?
        .cast(DType::F32)?
        .mul(node.input(4)?.cast(DType::F32))?;
    requantize(
        node,
        &matmul(&left, node.optional(2)?, &right, node.optional(5)?)?,
        scale,
        6,
    )
}

/// The integers behind a node's two factors, if their scales can be taken out of the sums.
fn factors<'a>(node: &'a Node, free_axis: usize, depth: Dim) -> Option<[&'a Quantized; 2]> {
    let (Value::Dequantized(_, left), Value::Dequantized(_, right)) =
        (node.value(0), node.value(1))
    else {
        return None;
    };
    let is_separable = left.axis.is_none() && right.axis.is_none_or(|axis| axis == free_axis);
    (is_separable && node.reader().assume_at_most(&depth, &MAX_DEPTH.into()))
        .then_some([left, right])
}

/// Sums as real numbers, with the scales of the right factor along an axis.
fn rescaled(
    node: &Node,
    sums: Tensor,
    [left, right]: [&Quantized; 2],
    axis: isize,
) -> Result<Option<Tensor>> {
    let scale = left
        .scale
        .cast(DType::F32)?
        .mul(right.scale.cast(DType::F32))?;
    sums.cast(DType::F32)?
        .mul(along(&scale, &sums, axis))?
        .cast(node.input(0)?.dtype())
        .map(Some)
}

/// A `Conv` without its bias, if both its factors come straight from `DequantizeLinear`.
pub fn dequantized_conv(node: &Node, windows: &Windows) -> Result<Option<Tensor>> {
    let Some(factors) = factors(node, 0, product(&node.input(1)?.shape()[1..])) else {
        return Ok(None);
    };
    let sums = conv(
        node,
        factors.map(|factor| &factor.values),
        factors.map(|factor| factor.zero_point.clone()),
        windows,
    )?;
    rescaled(node, sums, factors, 1)
}

/// The same for `MatMul` and `Gemm`.
pub fn dequantized_matmul(node: &Node, transposes: [bool; 2]) -> Result<Option<Tensor>> {
    let real = transposed_if(&node.input(1)?, transposes[1])?;
    let factors = match real.shape() {
        [.., depth, _] => factors(
            node,
            real.rank() - 1 - usize::from(transposes[1]),
            depth.clone(),
        ),
        _ => None,
    };
    let Some(factors @ [left, right]) = factors else {
        return Ok(None);
    };
    let [left_values, right_values] =
        [0, 1].map(|side| transposed_if(&factors[side].values, transposes[side]));
    rescaled(
        node,
        matmul(
            &left_values?,
            left.zero_point.clone(),
            &right_values?,
            right.zero_point.clone(),
        )?,
        factors,
        -1,
    )
}
