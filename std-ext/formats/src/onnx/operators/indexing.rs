//! Operators that read or write elements by index.

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    one("Gather", gather),
    one("GatherElements", gather_elements),
    one("GatherND", gather_slices),
    one("OneHot", one_hot),
    one("ReverseSequence", |node| {
        let axis = |name, default| node.integer(name).unwrap_or(default) as isize;
        reversed_prefixes(
            &node.input(0)?,
            &node.input(1)?,
            axis("time_axis", 0),
            axis("batch_axis", 1),
        )
    }),
    one("Scatter", scatter_elements),
    one("ScatterElements", scatter_elements),
    one("ScatterND", scatter_slices),
    one("TensorScatter", update_cache),
];

fn gather(node: &Node) -> Result<Tensor> {
    let (data, indices, axis) = (node.input(0)?, node.input(1)?, node.axis(0));
    let size = data.size(axis)?;
    // One known index is a view.
    if let (0, Some([only])) = (indices.rank(), indices.known_integers().as_deref())
        && let Ok(only) = number(only)
        && node
            .reader()
            .assume_at_most(&(only.max(-1 - only).unsigned_abs() + 1).into(), &size)
    {
        return data.select(axis, only);
    }
    data.take(&indices, axis)
}

fn gather_elements(node: &Node) -> Result<Tensor> {
    let (data, indices) = (node.input(0)?, node.input(1)?);
    let axis = data.axis("gather", node.axis(0))? as isize;
    let mut others = (0..data.rank() as isize).filter(|&other| other != axis);
    others
        .try_fold(data, |data, other| {
            data.strided_slice(other, 0, indices.size(other)?, 1)
        })?
        .gather(&indices, axis)
}

/// Row-major positions from one index for each size. If one is out of bounds, so is the position.
fn positions(indices: &[Tensor], sizes: &[Dim]) -> Result<Tensor> {
    let (mut position, mut is_inside) = (index(0)?, Tensor::ones(DType::Bool, [0; 0])?);
    for (own, size) in indices.iter().zip(sizes) {
        let (own, size) = (own.cast(DType::I64)?, index(size)?);
        let own = own.less(0)?.where_(&own.add(&size)?, &own)?;
        is_inside = is_inside.and(own.greater_equal(0))?.and(own.less(&size))?;
        position = position.mul(size)?.add(own)?;
    }
    is_inside.where_(&position, index(product(sizes))?)
}

/// The data as rows, and the row that each tuple of indices names.
fn rows(data: &Tensor, indices: &Tensor, batch_axes: usize) -> Result<(Tensor, Tensor)> {
    let length = indices.size(-1)?.require_fixed("a tuple of indices")?;
    require(
        batch_axes < indices.rank() && batch_axes.saturating_add(length) <= data.rank(),
        "the indices name more axes than the data has",
    )?;
    if data.shape()[..batch_axes] != indices.shape()[..batch_axes] {
        return Err(data.incompatible("indexing", indices.shape()));
    }
    let (outer, inner) = data.shape().split_at(batch_axes + length);
    let batch = (0..batch_axes as isize).map(|axis| indices.indices(axis)?.squeeze(-1));
    let tuple = batch
        .chain((0..length as isize).map(|part| indices.select(-1, part)))
        .collect::<Result<Vec<_>>>()?;
    let named = match &tuple[..] {
        [only] => only.clone(),
        _ => positions(&tuple, outer)?,
    };
    Ok((
        data.reshape([&[product(outer)], inner].concat())?,
        named.broadcast_to(&indices.shape()[..indices.rank() - 1])?,
    ))
}

fn gather_slices(node: &Node) -> Result<Tensor> {
    let batch_axes = node
        .integer("batch_dims")
        .unwrap_or(0)
        .try_into()
        .unwrap_or(usize::MAX);
    let (rows, named) = rows(&node.input(0)?, &node.input(1)?, batch_axes)?;
    rows.take(&named, 0)
}

fn scatter_slices(node: &Node) -> Result<Tensor> {
    let data = node.input(0)?;
    let (rows, named) = rows(&data, &node.input(1)?, 0)?;
    let updates = node
        .input(2)?
        .reshape([&[product(named.shape())], &rows.shape()[1..]].concat())?;
    scatter(node, &rows, &along(&named, &rows, 0)?, &updates, 0)?.reshape(data.shape())
}

fn scatter_elements(node: &Node) -> Result<Tensor> {
    let (data, indices, updates) = (node.input(0)?, node.input(1)?, node.input(2)?);
    let axis = data.axis("scatter", node.axis(0))?;
    if indices.shape() != updates.shape() || indices.rank() != data.rank() {
        return Err(indices.incompatible("scatter", updates.shape()));
    }
    if (0..data.rank()).all(|other| other == axis || indices.shape()[other] == data.shape()[other])
    {
        return scatter(node, &data, &indices, &updates, axis as isize);
    }
    let tuple = (0..data.rank()).map(|other| {
        if other == axis {
            Ok(indices.clone())
        } else {
            indices.indices(other as isize)
        }
    });
    let named = positions(&tuple.collect::<Result<Vec<_>>>()?, data.shape())?;
    scatter(
        node,
        &data.flatten()?,
        &named.flatten()?,
        &updates.flatten()?,
        0,
    )?
    .reshape(data.shape())
}

fn scatter(
    node: &Node,
    data: &Tensor,
    indices: &Tensor,
    updates: &Tensor,
    axis: isize,
) -> Result<Tensor> {
    use Reduction::*;
    if node
        .text("reduction")
        .is_some_and(|reduction| reduction == "mean")
    {
        let wide = match data.dtype() {
            dtype if dtype.is_unsigned() => DType::U64,
            dtype if dtype.is_integer() => DType::I64,
            _ => DType::F64,
        };
        let sums = data
            .cast(wide)?
            .scatter_reduce(Sum, indices, updates.cast(wide), axis)?;
        let counts = sums.full_like(1)?.scatter_reduce(
            Sum,
            indices,
            updates.cast(wide)?.full_like(1),
            axis,
        )?;
        return if wide.is_float() {
            sums.div(counts)
        } else {
            sums.floor_div(counts)
        }?
        .cast(data.dtype());
    }
    let reductions = [
        ("none", None),
        ("add", Some(Sum)),
        ("mul", Some(Product)),
        ("max", Some(Max)),
        ("min", Some(Min)),
    ];
    match node.choice("reduction", &reductions)? {
        Some(reduction) => data.scatter_reduce(reduction, indices, updates, axis),
        None => data.scatter(indices, updates, axis),
    }
}

fn update_cache(node: &Node) -> Result<Tensor> {
    let (cache, update, axis) = (node.input(0)?, node.input(1)?, node.axis(-2));
    let starts = node
        .optional(2)?
        .map(|starts| along(&starts, &cache, 0))
        .transpose()?;
    let mut targets = plus(update.indices(axis)?, starts)?;
    if node.choice("mode", &[("linear", false), ("circular", true)])? {
        targets = targets.modulo(index(cache.size(axis)?)?)?;
    }
    cache.scatter(&targets, update, axis)
}

fn one_hot(node: &Node) -> Result<Tensor> {
    let (indices, depth, pair) = (
        node.input(0)?.cast(DType::I64)?,
        node.size(1)?,
        node.input(2)?.reshape([2])?,
    );
    let indices = indices
        .less(0)?
        .where_(&indices.add(index(&depth)?)?, &indices)?;
    indices
        .one_hot(depth, DType::Bool)?
        .move_axis(-1, node.axis(-1))?
        .where_(&pair.select(0, 1)?, pair.select(0, 0))
}

/// Reverses the first `lengths[b]` steps of each sequence `b`.
pub fn reversed_prefixes(
    input: &Tensor,
    lengths: &Tensor,
    time_axis: isize,
    batch_axis: isize,
) -> Result<Tensor> {
    let (steps, lengths) = (
        input.indices(time_axis)?,
        along(&lengths.cast(DType::I64)?, input, batch_axis)?,
    );
    input.gather(
        &steps
            .less(&lengths)?
            .where_(&lengths.sub(&steps)?.sub(1)?, &steps)?,
        time_axis,
    )
}
