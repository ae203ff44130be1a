//! Fully connected layers and matrix products.

use super::layer::Layer;
use super::table::{Entry, INTEGER, Importer::*, REAL};
use crate::tflite::node::{Node, fixed_axes};
use crate::tflite::quantized::{Affine, fixed};
use crate::tflite::{require, unusable};
use tensorplan_core::DType;

use tensorplan_graph::{Dim, Result, Tensor};

pub const OPERATORS: &[Entry] = &[
    Entry::new("BATCH_MATMUL", REAL | INTEGER, One(batch_matmul)),
    Entry::new("FULLY_CONNECTED", REAL, One(fully_connected)).note("Not with shuffled weights."),
];

fn fully_connected(node: &Node<'_>) -> Result<Tensor> {
    require(
        node.option(1, 0u8)? == 0,
        "shuffled weights are not supported",
    )?;
    let (input, activation) = (node.input(0)?, node.activation(0)?);
    let [filters, depth] = fixed_axes(node.input(1)?, "the weights")?;
    let elements: Dim = input.shape().iter().product();
    if elements
        .fixed()
        .is_some_and(|elements| !elements.is_multiple_of(depth))
    {
        return Err(unusable(format!(
            "the weights take rows of {depth}, but the input has {elements} elements"
        )));
    }
    let rows = input.reshape([elements / depth, depth.into()])?;
    let results = if node.is_quantized(0) && node.input(1)?.dtype() == DType::I16 {
        let output = node.result()?.limited(activation)?;
        integer_product(node, [&rows, &node.input(1)?.transpose()?], output)?
    } else {
        Layer::new(node, [0, 1, 2], activation)?.multiply(&rows)?
    };
    match input.shape().split_last() {
        Some((_, leading)) if node.flag(2)? => {
            results.reshape(leading.iter().cloned().chain([filters.into()]))
        }
        _ => Ok(results),
    }
}

fn batch_matmul(node: &Node<'_>) -> Result<Tensor> {
    let is_float = node.input(0)?.dtype().is_float();
    let factor = |position: usize| {
        let matrices = if is_float {
            node.floats(position)?
        } else {
            node.input(position)?.clone()
        };
        if node.flag(position)? {
            matrices.transpose()
        } else {
            Ok(matrices)
        }
    };
    let (left, right) = (factor(0)?, factor(1)?);
    match node.is_quantized(0) {
        true => integer_product(node, [&left, &right], node.result()?),
        false => left.matmul_wide(&right),
    }
}

/// The product of the node's first two inputs, as rearranged in `factors`, plus any third.
fn integer_product(node: &Node<'_>, factors: [&Tensor; 2], output: Affine) -> Result<Tensor> {
    let (left, right) = (node.affine(0)?, node.affine(1)?);
    let dtype = if left.dtype == DType::I8 {
        DType::I16
    } else {
        DType::I64
    };
    let sums = left
        .centred_as(factors[0], dtype)?
        .matmul_wide(&right.centred_as(factors[1], dtype)?)?
        .cast(DType::I64)?;
    let (sums, is_wide) = match node.input(2) {
        Ok(bias) => (
            sums.add(bias.cast(DType::I64)?)?,
            bias.dtype() == DType::I64,
        ),
        Err(_) => (sums, left.dtype == DType::I16),
    };
    let multiplier = output.multiplier_from(left.product_scale(right.scale));
    match output.dtype {
        DType::I32 => sums.cast(DType::I32),
        _ if is_wide => output.finish(&fixed::rescale_wide(&sums, multiplier)?),
        _ => output.finish(&fixed::rescale(&sums, multiplier)?),
    }
}
