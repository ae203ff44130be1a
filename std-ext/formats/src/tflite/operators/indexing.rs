//! Reading and writing elements by index.

use super::table::{ANY, Entry, FLOAT, INTEGER, Importer::*, NUMBER};
use crate::tflite::node::{Node, number};
use crate::tflite::{constants, require};
use tensorplan_core::descriptor::Reduction;
use tensorplan_core::{DType, Scalar};
use tensorplan_graph::{Dim, Result, Tensor, shape};

pub const OPERATORS: &[Entry] = &[
    Entry::new("BUCKETIZE", FLOAT | INTEGER, One(bucketize)),
    Entry::new("DYNAMIC_UPDATE_SLICE", ANY, One(update_slice)),
    Entry::new("EMBEDDING_LOOKUP", ANY, One(embedding)).note("Quantised tables stay quantised."),
    Entry::new("GATHER", ANY, One(gather)),
    Entry::new("GATHER_ND", ANY, One(gather_slices)),
    Entry::new("ONE_HOT", INTEGER, One(one_hot)),
    Entry::new("REVERSE_SEQUENCE", ANY, One(reverse_sequences)),
    Entry::new("SCATTER_ND", ANY, One(scatter_slices)).with_data_at(1),
    Entry::new("SPARSE_TO_DENSE", ANY, One(sparse_to_dense)).with_data_at(2),
    Entry::new("UNSORTED_SEGMENT_SUM", NUMBER, One(segment_sums)),
    Entry::new("WHERE", ANY, One(nonzero))
        .note("Its size depends on the data, so it runs only on hosts."),
];

fn count(sizes: &[Dim]) -> Dim {
    sizes.iter().product()
}

fn gather(node: &Node<'_>) -> Result<Tensor> {
    let (source, indices) = (node.input(0)?, node.input(1)?);
    let (axis, shared) = (
        source.axis("gather", node.axis_option(0)?)?,
        node.axis_option(1)?,
    );
    let shared = if shared < 0 {
        shared + indices.rank() as isize
    } else {
        shared
    } as usize;
    if shared == 0 {
        return source.take(indices, axis as isize);
    }
    require(
        shared <= axis.min(indices.rank()),
        "it has too many batch axes",
    )?;
    let (shape, (batch, own)) = (source.shape(), indices.shape().split_at(shared));
    source
        .reshape(shape![
            count(&shape[..shared]),
            count(&shape[shared..axis]),
            &shape[axis],
            count(&shape[axis + 1..])
        ])?
        .gather(&indices.reshape(shape![count(batch), 1, count(own), 1])?, 2)?
        .reshape([&shape[..axis], own, &shape[axis + 1..]].concat())
}

/// For indices whose last axis has coordinates, the row-major position of each among the
/// first axes of `shape`, and how many axes those are.
fn positions(indices: &Tensor, shape: &[Dim]) -> Result<(Tensor, usize)> {
    let depth = number(&indices.size(-1)?)? as usize;
    require(
        (1..=shape.len()).contains(&depth),
        "an index has too few or too many coordinates",
    )?;
    let coordinate = |axis: usize| indices.select(-1, axis as isize)?.cast(DType::I64);
    let positions = (1..depth).try_fold(coordinate(0)?, |outer, axis| {
        outer
            .mul(Tensor::from_size(&shape[axis], DType::I64))?
            .add(coordinate(axis))
    })?;
    Ok((positions, depth))
}

/// The tensor with its first axes as one.
fn merge_first(tensor: &Tensor, axes: usize) -> Result<Tensor> {
    let (first, rest) = tensor.shape().split_at(axes.min(tensor.rank()));
    tensor.reshape([&count(first)].into_iter().chain(rest))
}

fn gather_slices(node: &Node<'_>) -> Result<Tensor> {
    let source = node.input(0)?;
    let (positions, depth) = positions(node.input(1)?, source.shape())?;
    merge_first(source, depth)?.take(&positions, 0)
}

/// Zeros with `rows` rows, to which each slice of `updates` is added at its position.
fn accumulate(rows: Dim, positions: &Tensor, updates: &Tensor) -> Result<Tensor> {
    let updates = merge_first(updates, positions.rank())?
        .unsqueeze(-1)?
        .flatten_from(1)?;
    let zeros = Tensor::zeros(updates.dtype(), [rows, updates.size(1)?])?;
    zeros.scatter_reduce(
        Reduction::Sum,
        &positions.flatten()?.unsqueeze(1)?,
        updates,
        0,
    )
}

fn scatter_slices(node: &Node<'_>) -> Result<Tensor> {
    let shape = node.shape(2)?;
    let (positions, depth) = positions(node.input(0)?, &shape)?;
    accumulate(count(&shape[..depth]), &positions, node.input(1)?)?.reshape(shape)
}

/// Slices with a negative segment go to a spare row, which is dropped.
fn segment_sums(node: &Node<'_>) -> Result<Tensor> {
    let (data, segments, rows) = (
        node.input(0)?,
        node.input(1)?,
        node.integer::<u32>(2)? as usize,
    );
    let sums =
        accumulate((rows + 1).into(), &segments.maximum(-1)?.add(1)?, data)?.slice(0, 1..)?;
    sums.reshape(
        [&rows.into()]
            .into_iter()
            .chain(data.shape().iter().skip(segments.rank())),
    )
}

fn sparse_to_dense(node: &Node<'_>) -> Result<Tensor> {
    let (indices, shape) = (node.input(0)?, node.shape(1)?);
    let positions = if indices.rank() == 2 {
        positions(indices, &shape)?.0
    } else {
        indices.flatten()?
    };
    let background = node.input(3)?.reshape([1])?.broadcast_to([count(&shape)])?;
    background
        .scatter(&positions, node.input(2)?, 0)?
        .reshape(shape)
}

/// The start is moved so that the update fits.
fn update_slice(node: &Node<'_>) -> Result<Tensor> {
    let (whole, update, starts) = (node.input(0)?, node.input(1)?, node.input(2)?);
    require(update.rank() == whole.rank(), "the update has another rank")?;
    let size = |size: Dim| Tensor::from_size(size, DType::I64);
    let mut positions = Tensor::zeros(DType::I64, [0; 0])?;
    for axis in 0..whole.rank() as isize {
        let slack = size(whole.size(axis)? - update.size(axis)?)?;
        let start = starts.select(0, axis)?.cast(DType::I64)?.clamp(0, slack)?;
        positions = positions
            .mul(size(whole.size(axis)?))?
            .add(update.indices(axis)?.add(start))?;
    }
    whole
        .flatten()?
        .scatter(&positions.flatten()?, update.flatten(), 0)?
        .reshape(whole.shape())
}

fn embedding(node: &Node<'_>) -> Result<Tensor> {
    let (indices, table, info) = (node.input(0)?, node.input(1)?, node.info(1)?);
    let rows = table.take(indices, 0)?;
    if table.dtype() == node.output()?.dtype()? {
        return Ok(rows);
    }
    let is_by_row = info.scales.len() > 1
        && constants::channel_period(info)? * info.scales.len() == info.elements();
    if !is_by_row || info.zero_points.iter().any(|&zero_point| zero_point != 0) {
        return match node.affine(1) {
            Ok(affine) => affine.dequantize(&rows),
            Err(_) => node.floats(1)?.take(indices, 0),
        };
    }
    let mut shape = vec![1; table.rank()];
    shape[0] = info.scales.len();
    rows.cast(DType::F32)?
        .mul(Tensor::new(info.checked_scales()?, &shape)?.take(indices, 0))
}

fn one_hot(node: &Node<'_>) -> Result<Tensor> {
    let is_hot = node
        .input(0)?
        .one_hot(node.integer::<usize>(1)?, DType::Bool)?;
    is_hot
        .move_axis(-1, node.axis_option(0)?)?
        .where_(node.input(2)?, node.input(3)?)
}

/// Reverses the start of each sequence, up to its own length.
fn reverse_sequences(node: &Node<'_>) -> Result<Tensor> {
    let (source, time, batch) = (node.input(0)?, node.axis_option(0)?, node.axis_option(1)?);
    let lengths = node
        .input(1)?
        .cast(DType::I64)?
        .reshape(source.indices(batch)?.shape())?;
    let steps = source.indices(time)?;
    source.gather(
        &steps
            .less(&lengths)?
            .where_(&lengths.sub(&steps)?.sub(1)?, &steps)?,
        time,
    )
}

fn bucketize(node: &Node<'_>) -> Result<Tensor> {
    let bounds = node.operator.options.scalars::<f32>(0)?;
    let values = node.input(0)?.cast(DType::F32)?.unsqueeze(-1)?;
    values
        .greater_equal(Tensor::new(&bounds, &[bounds.len()]))?
        .cast(DType::I32)?
        .sum(-1)
}

fn nonzero(node: &Node<'_>) -> Result<Tensor> {
    let is_set = node.input(0)?.not_equal(Scalar::ZERO)?;
    let total = node
        .context
        .sizes(&is_set.cast(DType::I64)?.sum(..)?)?
        .remove(0);
    Ok(is_set.nonzero_up_to(total)?.0)
}
