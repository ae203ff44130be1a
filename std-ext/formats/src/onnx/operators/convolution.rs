//! Convolutions, and their adjoints.

use super::prelude::*;
use super::quantized_products;
use super::windows::{Same, Windows, automatic_padding, per_axis};
use tensorplan_graph::ConvOptions;

pub const OPERATORS: &[Operator] = &[
    many("CausalConvWithState", causal),
    one("Col2Im", fold),
    one("Conv", conv).noting(SPATIAL),
    one("ConvTranspose", transposed).noting(SPATIAL),
];

pub const SPATIAL: &str = "One to three spatial axes.";

/// The windows of a convolution, once its groups are checked against the shapes.
pub fn windows(node: &Node, input: &Tensor, weights: &Tensor) -> Result<Windows> {
    let (shape, groups) = (weights.fixed_shape()?, node.count("group", Some(1))?);
    let windows = Windows::over(node, input, shape.get(2..).unwrap_or_default())?;
    let (expected, channels) = (
        shape[1].saturating_mul(groups),
        input.size(1)?.require_fixed("conv")?,
    );
    if expected != channels {
        return refuse(format!(
            "weights have {expected} input channels, but the input has {channels}"
        ));
    }
    Ok(windows)
}

pub fn with_bias(sums: Tensor, bias: Option<Tensor>) -> Result<Tensor> {
    let bias = bias.map(|bias| along(&bias, &sums, 1)).transpose()?;
    plus(sums, bias)
}

pub fn conv(node: &Node) -> Result<Tensor> {
    let (input, weights) = (node.input(0)?, node.input(1)?);
    let windows = windows(node, &input, &weights)?;
    let sums = match quantized_products::dequantized_conv(node, &windows)? {
        Some(sums) => sums,
        None => input.conv(&weights, windows.options())?,
    };
    with_bias(sums, node.optional(2)?)
}

fn transposed(node: &Node) -> Result<Tensor> {
    let (input, weights) = (node.input(0)?, node.input(1)?);
    let mut windows = Windows::explicit(node, weights.fixed_shape()?.get(2..).unwrap_or_default())?;
    let (rank, same) = (windows.size.len(), automatic_padding(node)?);
    let mut extra = per_axis(node, "output_padding", rank, 0)?;
    let wanted = node
        .counts("output_shape")?
        .filter(|shape| !shape.is_empty());
    for axis in (0..rank).filter(|_| same.is_some() || wanted.is_some()) {
        let stretched = input.size(2 + axis as isize)? * windows.stride[axis];
        let full = stretched.clone() + windows.span(axis) + extra[axis] - windows.stride[axis];
        let size = match &wanted {
            Some(shape) => shape.iter().rev().nth(rank - 1 - axis).map_or_else(
                || refuse("output_shape is too short"),
                |size| Ok(size.into()),
            )?,
            None => stretched,
        };
        let excess = number(&(full - size))?;
        let total = excess.max(0).unsigned_abs();
        let before = if same == Some(Same::Upper) {
            total / 2
        } else {
            total.div_ceil(2)
        };
        windows.padding[axis] = [before, total - before];
        extra[axis] += excess.min(0).unsigned_abs();
    }
    with_bias(
        input.conv_transpose(
            &weights,
            node.count("group", Some(1))?,
            windows.options(),
            &extra,
        )?,
        node.optional(2)?,
    )
}

fn causal(node: &Node) -> Result<Vec<Tensor>> {
    let (input, weights, dilation) = (
        node.input(0)?,
        node.input(1)?,
        node.count("dilation", Some(1))?,
    );
    let ([batch, channels, length], [.., taps]) = (
        sizes(&input, "the input")?,
        sizes::<3>(&weights, "the weights")?,
    );
    require(taps != 0, "the window is empty")?;
    let history = (taps - 1) * dilation;
    let past = node.optional(3)?.map_or_else(
        || Tensor::zeros(input.dtype(), [&batch, &channels, &history]),
        Ok,
    )?;
    let joined = Tensor::concat([&past, &input], 2)?;
    let options = ConvOptions {
        dilation: &[dilation],
        ..ConvOptions::default()
    };
    let sums = if length == 0 {
        input
    } else {
        with_bias(joined.conv_wide(&weights, options)?, node.optional(2)?)?
    };
    let has_activation = node.choice(
        "activation",
        &[("none", false), ("silu", true), ("swish", true)],
    )?;
    Ok(vec![
        if has_activation { sums.silu()? } else { sums }.cast(joined.dtype())?,
        joined.strided_slice(2, length, history, 1)?,
    ])
}

fn fold(node: &Node) -> Result<Tensor> {
    let (columns, image) = (node.input(0)?, node.shape(1)?);
    let block = node
        .shape(2)?
        .iter()
        .map(|size| size.require_fixed("Col2Im"))
        .collect::<Result<Vec<_>>>()?;
    require(
        block.len() == image.len(),
        "the block and the image differ in rank",
    )?;
    let (windows, pixels) = (Windows::explicit(node, &block)?, product(&image));
    let [batch, depth, count] = sizes(&columns, "the input")?;
    let taps = Vec::from_iter(block.iter().map(Dim::from));
    let (channels, taps) = (depth / product(&taps), product(&taps));

    // Pixels are numbered from one, so that the padding has a place of its own to be dropped from.
    let targets = windows
        .unfold(&Tensor::iota(&pixels)?.add(1)?.reshape(&image)?, 0.into())?
        .reshape([taps.clone() * &count])?;
    let sums = Tensor::zeros(columns.dtype(), [&batch, &channels, &(pixels + 1)])?.scatter_reduce(
        Reduction::Sum,
        &targets,
        columns.reshape([&batch, &channels, &(taps * count)]),
        2,
    )?;
    sums.slice(2, 1..)?
        .reshape([&[batch, channels], &image[..]].concat())
}
