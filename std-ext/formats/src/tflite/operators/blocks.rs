//! Moving blocks of pixels between the spatial axes and the channels or the batch.

use super::joining::zero;
use super::table::{ANY, Entry, Importer::*};
use crate::tflite::node::{Node, axes};
use crate::tflite::require;
use tensorplan_graph::{Dim, Result, Tensor, shape};

pub const OPERATORS: &[Entry] = &[
    Entry::new("BATCH_TO_SPACE_ND", ANY, One(batch_to_space)),
    Entry::new("DEPTH_TO_SPACE", ANY, One(depth_to_space)),
    Entry::new("SPACE_TO_BATCH_ND", ANY, One(space_to_batch)),
    Entry::new("SPACE_TO_DEPTH", ANY, One(space_to_depth)),
];

fn depth_to_space(node: &Node<'_>) -> Result<Tensor> {
    let (image, block) = (node.input(0)?, node.size_option(0, 0)?);
    let [batch, height, width, channels] = axes(image, "the input")?.clone();
    let channels = channels / block / block;
    image
        .reshape(shape![&batch, &height, &width, block, block, &channels])?
        .swap_axes(2, 3)?
        .reshape([batch, height * block, width * block, channels])
}

fn space_to_depth(node: &Node<'_>) -> Result<Tensor> {
    let (image, block) = (node.input(0)?, node.size_option(0, 0)?);
    let [batch, height, width, channels] = axes(image, "the input")?.clone();
    let (height, width) = (height / block, width / block);
    image
        .reshape(shape![&batch, &height, block, &width, block, &channels])?
        .swap_axes(2, 3)?
        .reshape([batch, height, width, channels * block * block])
}

/// The size of a block along each spatial axis, and what is added or cut at that axis's ends.
fn blocks(node: &Node<'_>) -> Result<(Vec<usize>, Vec<[usize; 2]>)> {
    let widened = |position| {
        Result::<_>::Ok(Vec::from_iter(
            node.integers::<u32>(position)?
                .into_iter()
                .map(|size| size as usize),
        ))
    };
    let (blocks, ends) = (widened(1)?, widened(2)?);
    let fit = blocks.len() < node.input(0)?.rank()
        && ends.len() == 2 * blocks.len()
        && !blocks.contains(&0);
    require(
        fit,
        "the blocks and their margins do not fit the input's axes",
    )?;
    Ok((blocks, ends.as_chunks().0.to_vec()))
}

/// Both operators pass between `[batch, count, block, count, block, …]` and
/// `[block, block, batch, count, count, …]`.
fn space_to_batch(node: &Node<'_>) -> Result<Tensor> {
    let (source, (blocks, mut padding)) = (node.input(0)?, blocks(node)?);
    padding.resize(source.rank() - 1, [0, 0]);
    let mut moved = source.pad(&padding, zero(node)?)?;
    for (done, &block) in blocks.iter().enumerate() {
        let (mut shape, axis) = (moved.shape().to_vec(), 2 * done + 1);
        shape.splice(axis..=axis, [shape[axis].clone() / block, block.into()]);
        moved = moved
            .reshape(shape)?
            .move_axis(axis as isize + 1, done as isize)?;
    }
    let (batch, rest) = moved.shape().split_at(blocks.len() + 1);
    moved.reshape([&batch.iter().product::<Dim>()].into_iter().chain(rest))
}

fn batch_to_space(node: &Node<'_>) -> Result<Tensor> {
    let (source, (blocks, crops)) = (node.input(0)?, blocks(node)?);
    let batch = blocks
        .iter()
        .fold(source.size(0)?, |batch, block| batch / block);
    let mut moved = source.reshape(
        blocks
            .iter()
            .map(Dim::from)
            .chain([batch])
            .chain(source.shape()[1..].iter().cloned()),
    )?;
    for (done, (block, [before, after])) in blocks.iter().zip(crops).enumerate().rev() {
        let (mut shape, axis) = (moved.shape().to_vec(), 2 * done + 1);
        shape.remove(done);
        shape[axis] = shape[axis].clone() * block;
        let count = shape[axis].clone() - before - after;
        let whole = moved
            .move_axis(done as isize, axis as isize + 1)?
            .reshape(shape)?;
        moved = whole.strided_slice(axis as isize, before, count, 1)?;
    }
    Ok(moved)
}
