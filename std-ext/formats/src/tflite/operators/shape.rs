//! Operators that move no data, and those that make tensors from shapes.

use super::table::{ANY, Entry, FLOAT, INTEGER, Importer::*};
use crate::tflite::node::{Node, number};
use crate::tflite::{require, unusable};
use tensorplan_core::DType;
use tensorplan_graph::{Dim, Result, Tensor};

pub const OPERATORS: &[Entry] = &[
    Entry::new("BROADCAST_ARGS", INTEGER, One(broadcast_shape)),
    Entry::new(
        "BROADCAST_TO",
        ANY,
        One(|node| node.input(0)?.broadcast_to(node.output_shape(1, ..)?)),
    ),
    Entry::new(
        "EXPAND_DIMS",
        ANY,
        One(|node| node.input(0)?.unsqueeze(node.integer(1)?)),
    ),
    Entry::new(
        "FILL",
        ANY,
        One(|node| {
            node.input(1)?
                .reshape([0; 0])?
                .broadcast_to(node.output_shape(0, ..)?)
        }),
    ),
    Entry::new("RANGE", FLOAT | INTEGER, One(range)),
    Entry::new(
        "RANK",
        ANY,
        One(|node| Tensor::from_size(node.input(0)?.rank(), DType::I32)),
    ),
    Entry::new("RESHAPE", ANY, One(reshape)),
    Entry::new("REVERSE_V2", ANY, One(reverse)),
    Entry::new(
        "SHAPE",
        ANY,
        One(|node| vector(node, node.input(0)?.shape())),
    ),
    Entry::new("SQUEEZE", ANY, One(squeeze)),
    Entry::new(
        "TRANSPOSE",
        ANY,
        One(|node| node.input(0)?.permute(node.integers(1)?)),
    ),
    Entry::new("ZEROS_LIKE", ANY, One(|node| node.input(0)?.full_like(0))),
];

/// Sizes, as a tensor of the output's dtype.
fn vector(node: &Node<'_>, sizes: &[Dim]) -> Result<Tensor> {
    let dtype = node.output()?.dtype()?;
    let scalars = sizes.iter().map(|size| Tensor::from_size(size, dtype));
    match sizes {
        [] => Tensor::zeros(dtype, [0]),
        _ => Ok(Tensor::stack(&scalars.collect::<Result<Vec<_>>>()?, 0)?.folded()),
    }
}

fn broadcast_shape(node: &Node<'_>) -> Result<Tensor> {
    let like = |position| Tensor::zeros(DType::Bool, node.shape(position)?);
    vector(node, like(0)?.or(like(1))?.shape())
}

/// Where the declared shape is complete, TensorFlow Lite Micro goes by that alone.
fn reshape(node: &Node<'_>) -> Result<Tensor> {
    let (input, declared) = (node.input(0)?, node.output()?);
    let fits = input.shape().iter().product::<Dim>() == declared.elements();
    if fits && !declared.has_open_axes() && !declared.shape.is_empty() {
        return input.reshape(&declared.shape);
    }
    let sizes = match node.input(1) {
        Ok(sizes) if sizes.rank() == 1 => node.sizes(1)?,
        _ => node
            .operator
            .options
            .scalars::<i32>(0)?
            .into_iter()
            .map(Dim::signed)
            .collect(),
    };
    let size = |size: Dim| match size.number() {
        Some(-1) => Ok("_".into()),
        Some(..0) => Err(unusable(format!("the new shape has the size {size}"))),
        _ => Ok(size),
    };
    match sizes[..] {
        // Older converters write a scalar's shape like this.
        [ref only] if fits && *only == 0 && declared.shape.is_empty() => input.reshape([0; 0]),
        _ => input.reshape(sizes.into_iter().map(size).collect::<Result<Vec<_>>>()?),
    }
}

/// With no axes given, all those of size one go.
fn squeeze(node: &Node<'_>) -> Result<Tensor> {
    let input = node.input(0)?;
    let named = node.operator.options.scalars::<i32>(0)?.into_iter();
    let axes = named
        .map(|axis| input.axis("squeeze", axis as isize))
        .collect::<Result<Vec<_>>>()?;
    let mut shape = Vec::new();
    for (axis, size) in input.shape().iter().enumerate() {
        if !(axes.contains(&axis) || axes.is_empty() && number(size)? == 1) {
            shape.push(size);
        }
    }
    input.reshape(shape)
}

fn reverse(node: &Node<'_>) -> Result<Tensor> {
    node.integers(1)?
        .into_iter()
        .try_fold(node.input(0)?.clone(), |reversed, axis| reversed.flip(axis))
}

fn range(node: &Node<'_>) -> Result<Tensor> {
    let scalar = |position| node.input(position)?.reshape([0; 0]);
    let (start, limit, step) = (scalar(0)?, scalar(1)?, scalar(2)?);
    let distance = limit.sub(&start)?;
    let count = match step.dtype().is_float() {
        true => distance.div(&step)?.ceil()?.cast(DType::I64)?,
        false if node.integer::<i64>(2)? > 0 => distance.add(&step)?.sub(1)?.div(&step)?,
        false => distance.add(&step)?.add(1)?.div(&step)?,
    };
    let count = &node.context.sizes(&count)?[0];
    require(
        count.number().is_none_or(|count| count >= 0),
        "the step leads away from the limit",
    )?;
    Tensor::iota(count)?
        .cast(step.dtype())?
        .mul(step)?
        .add(start)
}
