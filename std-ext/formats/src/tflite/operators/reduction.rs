//! Reductions, running sums, and the greatest elements.

use super::arithmetic::terms;
use super::table::{BOOL, Entry, Importer::*, NUMBER};
use crate::tflite::node::Node;

use std::collections::BTreeSet;
use tensorplan_core::DType;
use tensorplan_core::descriptor::QuantizedSum;

use tensorplan_graph::{Dim, Keep, Result, Tensor};

pub const OPERATORS: &[Entry] = &[
    Entry::new(
        "ARG_MAX",
        NUMBER | BOOL,
        One(|node| as_indices(node, 0, &node.input(0)?.argmax(node.integer::<isize>(1)?)?)),
    ),
    Entry::new(
        "ARG_MIN",
        NUMBER | BOOL,
        One(|node| as_indices(node, 0, &node.input(0)?.argmin(node.integer::<isize>(1)?)?)),
    ),
    Entry::new("CUMSUM", NUMBER, One(running_sum)),
    Entry::new(
        "MEAN",
        NUMBER,
        One(|node| reduce(node, |axes| total(node, axes, true))),
    ),
    Entry::new(
        "REDUCE_ALL",
        BOOL,
        One(|node| reduce(node, |axes| node.input(0)?.all(axes))),
    ),
    Entry::new(
        "REDUCE_ANY",
        BOOL,
        One(|node| reduce(node, |axes| node.input(0)?.any(axes))),
    ),
    Entry::new(
        "REDUCE_MAX",
        NUMBER,
        One(|node| reduce(node, |axes| node.input(0)?.max(axes))),
    ),
    Entry::new(
        "REDUCE_MIN",
        NUMBER,
        One(|node| reduce(node, |axes| node.input(0)?.min(axes))),
    ),
    Entry::new(
        "REDUCE_PROD",
        NUMBER,
        One(|node| reduce(node, |axes| product(node, axes))),
    ),
    Entry::new(
        "SUM",
        NUMBER,
        One(|node| reduce(node, |axes| total(node, axes, false))),
    ),
    Entry::new("TOPK_V2", NUMBER, Several(greatest)),
];

type Axes<'a> = Keep<&'a [isize]>;

/// Indices, in the dtype of an output.
fn as_indices(node: &Node<'_>, output: usize, indices: &Tensor) -> Result<Tensor> {
    indices.cast(
        node.outputs
            .get(output)
            .map_or(Ok(DType::I32), |info| info.dtype())?,
    )
}

/// Applies a reduction along the axes in the second input, which may repeat some.
fn reduce(node: &Node<'_>, reduction: impl FnOnce(Axes<'_>) -> Result<Tensor>) -> Result<Tensor> {
    let input = node.input(0)?;
    let axes = node
        .integers(1)?
        .into_iter()
        .map(|axis| input.axis("reduction", axis));
    let axes = axes.collect::<Result<BTreeSet<usize>>>()?;
    let reduced = reduction(Keep(&Vec::from_iter(
        axes.iter().map(|&axis| axis as isize),
    )))?;
    let kept = input
        .shape()
        .iter()
        .enumerate()
        .filter(|(axis, _)| !axes.contains(axis));
    if node.flag(0)? {
        Ok(reduced)
    } else {
        reduced.reshape(kept.map(|(_, size)| size))
    }
}

/// The sum or the mean.
fn total(node: &Node<'_>, axes: Axes<'_>, is_mean: bool) -> Result<Tensor> {
    let elements = node.input(0)?;
    let count: Dim = axes
        .0
        .iter()
        .map(|&axis| &elements.shape()[axis as usize])
        .product();
    if !node.is_quantized(0) {
        return match (is_mean, elements.dtype()) {
            (false, _) => elements.sum(axes),
            (true, dtype) if dtype.is_float() => elements.mean(axes),
            (true, dtype) => elements
                .cast(DType::I64)?
                .sum(axes)?
                .div(Tensor::from_size(count, DType::I64))?
                .cast(dtype),
        };
    }
    let (input, output) = (node.affine(0)?, node.result()?);
    let count = count.require_fixed("a quantised sum")?.max(1) as i64;
    let mut multiplier = output.multiplier_from(input.scale);
    if is_mean {
        // The division is part of the multiplier, with as many bits as fit.
        let shift = (count.ilog2() as i32).min(32).min(31 + multiplier.exponent);
        multiplier.mantissa = ((i64::from(multiplier.mantissa) << shift) / count) as i32;
        multiplier.exponent -= shift;
    }
    let sum = QuantizedSum {
        zero_point: input.zero_point,
        output: output.requantization(multiplier),
    };
    let size = |(axis, size): (isize, &Dim)| {
        if axes.0.contains(&axis) {
            1.into()
        } else {
            size.clone()
        }
    };
    around(elements, axes.0)?
        .quantized_sum(sum, output.dtype)?
        .reshape((0..).zip(elements.shape()).map(size))
}

/// The tensor as `[outer, count, inner]`, with these axes, which are in order, in the middle.
fn around(tensor: &Tensor, axes: &[isize]) -> Result<Tensor> {
    let end = axes.last().map_or(0, |last| last + 1);
    let outer = (0..end).filter(|axis| !axes.contains(axis));
    let together = tensor.permute(
        outer
            .chain(axes.iter().copied())
            .chain(end..tensor.rank() as isize),
    )?;
    let (first, inner) = together.shape().split_at(end as usize);
    let (outer, middle) = first.split_at(first.len() - axes.len());
    together.reshape([outer, middle, inner].map(|sizes| sizes.iter().product::<Dim>()))
}

fn product(node: &Node<'_>, axes: Axes<'_>) -> Result<Tensor> {
    match node.is_quantized(0) {
        true => node.result()?.quantize(&node.floats(0)?.product(axes)?),
        false => node.input(0)?.product(axes),
    }
}

fn running_sum(node: &Node<'_>) -> Result<Tensor> {
    let (axis, is_exclusive, is_reversed) = (node.integer(1)?, node.flag(0)?, node.flag(1)?);
    let oriented = |values: &Tensor| {
        if is_reversed {
            values.flip(axis)
        } else {
            Ok(values.clone())
        }
    };
    let sums = |values: &Tensor| {
        let mut terms = oriented(values)?;
        if is_exclusive {
            let zeros = terms.slice(axis, ..1)?.full_like(0)?;
            terms = Tensor::concat([&zeros, &terms.slice(axis, ..-1)?], axis)?;
        }
        oriented(&terms.cumsum(axis)?)
    };
    if !node.is_quantized(0) {
        return sums(node.input(0)?);
    }
    let ((terms, scale), output) = (terms(node, 1)?, node.result()?);
    output.requantize(&sums(&terms[0])?, scale)
}

fn greatest(node: &Node<'_>) -> Result<Vec<Tensor>> {
    let (values, indices) = node.input(0)?.top_k(node.integer(1)?, -1)?;
    Ok(vec![values, as_indices(node, 1, &indices)?])
}
