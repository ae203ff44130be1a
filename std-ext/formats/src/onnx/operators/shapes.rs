//! Operators that give the same elements another shape, or repeat them.

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    one("DepthToSpace", depth_to_space),
    one("Expand", |node| {
        let [expanded, _] = node
            .input(0)?
            .broadcast_with("expand", &Tensor::zeros(DType::Bool, node.shape(1)?)?)?;
        Ok(expanded)
    }),
    one("Flatten", flatten),
    general("Identity", |node| Ok(vec![node.value(0).clone()])),
    one("Reshape", reshape),
    one("SpaceToDepth", space_to_depth),
    one("Squeeze", squeeze),
    one("Tile", tile),
    one("Transpose", |node| {
        let input = node.input(0)?;
        match node.integers("perm") {
            Some(order) => input.permute(order.iter().map(|&axis| axis as isize)),
            None => input.permute((0..input.rank() as isize).rev()),
        }
    }),
    one("Unsqueeze", unsqueeze),
];

fn reshape(node: &Node) -> Result<Tensor> {
    let (input, allows_zero) = (node.input(0)?, node.flag("allowzero", false));
    let mut shape = node.dims(1)?.ok_or_else(|| missing_input(1))?;
    let mut inferred = None;
    for (axis, size) in shape.iter_mut().enumerate() {
        match (size.number(), input.shape().get(axis)) {
            (Some(-1), _) if inferred.is_none() => inferred = Some(axis),
            (Some(0), Some(own)) if !allows_zero => *size = own.clone(),
            _ if node
                .reader()
                .assume_at_most(&usize::from(!allows_zero).into(), size) => {}
            _ => return refuse(format!("axis {axis} of the new shape has the size {size}")),
        }
    }
    if let Some(axis) = inferred {
        // Open sizes cancel as wholes, which dividing their products could not do.
        let (mut ours, mut divisor) = (input.shape().to_vec(), Dim::from(1));
        for (_, size) in shape.iter().enumerate().filter(|&(other, _)| other != axis) {
            match ours.iter().position(|own| own == size) {
                Some(same) => drop(ours.remove(same)),
                None => divisor = divisor * size,
            }
        }
        require(
            divisor != 0,
            "a size cannot be inferred beside a size of zero",
        )?;
        shape[axis] = product(&ours) / divisor;
    }
    input.reshape(shape)
}

fn flatten(node: &Node) -> Result<Tensor> {
    let (input, axis) = (node.input(0)?, node.axis(1));
    let cut = if axis == input.rank() as isize {
        input.rank()
    } else {
        input.axis("flatten", axis)?
    };
    input.reshape([
        product(&input.shape()[..cut]),
        product(&input.shape()[cut..]),
    ])
}

fn squeeze(node: &Node) -> Result<Tensor> {
    let input = node.input(0)?;
    let Some(axes) = node.fixed_list("axes", 1)?.filter(|axes| !axes.is_empty()) else {
        return input.reshape(input.fixed_shape()?.into_iter().filter(|&size| size != 1));
    };
    let mut axes = axes
        .into_iter()
        .map(|axis| input.axis("squeeze", axis))
        .collect::<Result<Vec<_>>>()?;
    axes.sort_unstable();
    axes.dedup();
    axes.into_iter()
        .rev()
        .try_fold(input, |squeezed, axis| squeezed.squeeze(axis as isize))
}

fn unsqueeze(node: &Node) -> Result<Tensor> {
    let (input, mut axes) = (
        node.input(0)?,
        node.fixed_list("axes", 1)?
            .ok_or_else(|| missing_input(1))?,
    );
    let rank = (input.rank() + axes.len()) as isize;
    axes.iter_mut()
        .filter(|axis| **axis < 0)
        .for_each(|axis| *axis += rank);
    axes.sort_unstable();
    require(
        axes.is_sorted_by(|a, b| a < b) && axes.iter().all(|&axis| axis >= 0),
        "an axis is out of range, or is named twice",
    )?;
    axes.into_iter()
        .try_fold(input, |raised, axis| raised.unsqueeze(axis))
}

fn tile(node: &Node) -> Result<Tensor> {
    let (mut tiled, counts) = (node.input(0)?, node.shape(1)?);
    require(
        counts.len() == tiled.rank(),
        "there must be one count for each axis",
    )?;
    for (axis, count) in counts.iter().enumerate().filter(|(_, count)| **count != 1) {
        let (mut wide, mut merged) = (tiled.shape().to_vec(), tiled.shape().to_vec());
        wide.insert(axis, count.clone());
        merged[axis] = merged[axis].clone() * count;
        tiled = tiled
            .unsqueeze(axis as isize)?
            .broadcast_to(wide)?
            .reshape(merged)?;
    }
    Ok(tiled)
}

/// The side of a block, and whether blocks lie within channels, and not channels within blocks.
fn blocks(node: &Node) -> Result<(usize, bool)> {
    Ok((
        node.count("blocksize", None)?,
        node.choice("mode", &[("DCR", false), ("CRD", true)])?,
    ))
}

fn depth_to_space(node: &Node) -> Result<Tensor> {
    let (input, (side, channels_first)) = (node.input(0)?, blocks(node)?);
    let [batch, depth, height, width] = sizes(&input, "the input")?;
    let channels = depth / (side * side);
    let moved = match channels_first {
        true => input
            .reshape(shape![&batch, &channels, side, side, &height, &width])?
            .permute([0, 1, 4, 2, 5, 3]),
        false => input
            .reshape(shape![&batch, side, side, &channels, &height, &width])?
            .permute([0, 3, 4, 1, 5, 2]),
    };
    moved?.reshape([batch, channels, height * side, width * side])
}

fn space_to_depth(node: &Node) -> Result<Tensor> {
    let (input, (side, channels_first)) = (node.input(0)?, blocks(node)?);
    let [batch, channels, height, width] = sizes(&input, "the input")?;
    let (height, width) = (height / side, width / side);
    input
        .reshape(shape![&batch, &channels, &height, side, &width, side])?
        .permute(if channels_first {
            [0, 1, 3, 5, 2, 4]
        } else {
            [0, 3, 5, 1, 2, 4]
        })?
        .reshape([batch, channels * (side * side), height, width])
}
