//! Tensors that are put together from pieces.

use super::conversion::converted;
use super::table::{ANY, Entry, Importer::*};
use crate::tflite::context::Value;
use crate::tflite::node::Node;
use crate::tflite::quantized::Activation;
use crate::tflite::require;
use tensorplan_core::{DType, Scalar};
use tensorplan_graph::{Dim, PadMode, Result, Tensor};

pub const OPERATORS: &[Entry] = &[
    Entry::new("CONCATENATION", ANY, One(concatenate)),
    Entry::new("MIRROR_PAD", ANY, One(mirror)),
    Entry::new(
        "PACK",
        ANY,
        One(|node| Tensor::stack(node.tensors()?, node.axis_option(1)?)),
    ),
    Entry::new("PAD", ANY, One(pad)),
    Entry::new("PADV2", ANY, One(pad)),
    Entry::new("TILE", ANY, One(tile)),
];

fn concatenate(node: &Node<'_>) -> Result<Tensor> {
    if let Some(list) = replace_in_list(node)? {
        return Ok(list);
    }
    let (axis, activation) = (node.axis_option(0)?, node.activation(1)?);
    let is_quantized = node.is_quantized(0) && !node.output()?.scales.is_empty();
    require(
        !is_quantized || activation == Activation::NONE,
        "a fused activation is not supported on quantised tensors",
    )?;
    let piece = |position| match is_quantized && node.is_quantized(position) {
        true => converted(node, position),
        false => node.input(position).cloned(),
    };
    let pieces = (0..node.inputs.len())
        .map(piece)
        .collect::<Result<Vec<_>>>()?;
    activation.apply(&Tensor::concat(&pieces, axis)?)
}

/// `list[..i]`, one element and `list[i + 1..]`, as a recurrent layer's loop joins them.
fn replace_in_list(node: &Node<'_>) -> Result<Option<Tensor>> {
    let [
        Value::Piece {
            source,
            begin: start,
            size,
        },
        Value::Tensor(element),
        Value::Piece {
            source: same,
            begin: resumption,
            size: rest,
        },
    ] = &node.values()?[..]
    else {
        return Ok(None);
    };
    let is_all = |vector: &Tensor, number: i32| {
        vector
            .known_integers()
            .is_some_and(|sizes| sizes.iter().all(|size| *size == Dim::signed(number)))
    };
    let is_list = node.axis_option(0)? == 0
        && same.is(source)
        && element.size(0)? == 1
        && is_all(start, 0)
        && is_all(rest, -1)
        && is_all(&resumption.slice(0, 1..)?, 0)
        && is_all(&size.slice(0, 1..)?, -1);
    // The list keeps its length, as its loop requires, only if it resumes after the element.
    is_list
        .then(|| source.scatter(&size.select(0, 0)?, element, 0))
        .transpose()
}

/// The elements before and after each axis.
fn amounts(node: &Node<'_>) -> Result<Vec<[usize; 2]>> {
    let amounts = node.integers::<u32>(1)?;
    require(
        amounts.len() == 2 * node.input(0)?.rank(),
        "the padding must have two elements for each axis",
    )?;
    Ok(amounts
        .as_chunks()
        .0
        .iter()
        .map(|pair: &[u32; 2]| pair.map(|amount| amount as usize))
        .collect())
}

/// What stands for zero in the output.
pub fn zero(node: &Node<'_>) -> Result<PadMode> {
    Ok(PadMode::Constant(if node.is_quantized(0) {
        node.result()?.zero()
    } else {
        Scalar::ZERO
    }))
}

fn pad(node: &Node<'_>) -> Result<Tensor> {
    let (source, amounts) = (node.input(0)?, amounts(node)?);
    if !node.has_input(2) {
        return source.pad(&amounts, zero(node)?);
    }
    let value = node.input(2)?.reshape([0; 0])?;
    if let Some(constant) = value.known_array().and_then(|array| array.scalars().next()) {
        return source.pad(&amounts, PadMode::Constant(constant));
    }
    let padded = |tensor: &Tensor| tensor.pad(&amounts, PadMode::Constant(Scalar::ZERO));
    padded(&Tensor::ones(DType::Bool, source.shape())?)?.where_(&padded(source)?, value)
}

/// Mode 0 reflects about the outermost elements, and mode 1 about the edges.
fn mirror(node: &Node<'_>) -> Result<Tensor> {
    let (mut padded, skipped) = (node.input(0)?.clone(), usize::from(!node.flag(0)?));
    for (axis, [before, after]) in (0..)
        .zip(amounts(node)?)
        .filter(|(_, amounts)| *amounts != [0, 0])
    {
        let first = padded.strided_slice(axis, skipped, before, 1)?.flip(axis)?;
        let last = padded.flip(axis)?.strided_slice(axis, skipped, after, 1)?;
        padded = Tensor::concat([&first, &padded, &last], axis)?;
    }
    Ok(padded)
}

/// Each axis gets a new one before it, along which it is broadcast.
fn tile(node: &Node<'_>) -> Result<Tensor> {
    let (source, counts) = (node.input(0)?, node.shape(1)?);
    require(
        counts.len() == source.rank(),
        "there must be a count for each axis",
    )?;
    let pairs = || counts.iter().zip(source.shape());
    source
        .reshape(pairs().flat_map(|(_, size)| [1.into(), size.clone()]))?
        .broadcast_to(pairs().flat_map(|(count, size)| [count, size]))?
        .reshape(pairs().map(|(count, size)| count.clone() * size))
}
