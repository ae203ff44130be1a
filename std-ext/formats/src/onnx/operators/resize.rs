//! Resizing: the sizes that a node asks for, reached an axis at a time.

use super::prelude::*;
use super::resampling::{Axis, Coordinates, Filter, Method, resample};

pub const OPERATORS: &[Operator] = &[one("Resize", resize), one("Upsample", resize)];

fn resize(node: &Node) -> Result<Tensor> {
    let (input, method) = (node.input(0)?, Method::of(node)?);
    let axes = node.integers("axes").map_or_else(
        || Vec::from_iter(0..input.rank() as isize),
        |axes| axes.iter().map(|&axis| axis as isize).collect(),
    );
    let regions = if method.coordinates == Coordinates::Crop {
        node.reals(1)?
    } else {
        None
    };
    let regions = regions
        .filter(|regions| !regions.is_empty())
        .unwrap_or_else(|| [vec![0.0; axes.len()], vec![1.0; axes.len()]].concat());
    let targets = targets(node, &input, &axes)?;
    require(
        targets.len() == axes.len() && regions.len() == 2 * axes.len(),
        "there must be one scale or size, and two bounds, for each axis",
    )?;

    let interpolates = !matches!(method.filter, Filter::Nearest(_));
    let mut resized = input.cast(match input.dtype() {
        dtype if interpolates && dtype.is_integer() => {
            if dtype.size() < 4 {
                DType::F32
            } else {
                DType::F64
            }
        }
        dtype if interpolates => dtype.computed(),
        dtype => dtype,
    })?;
    for (position, (&axis, (size, scale))) in axes.iter().zip(targets).enumerate().rev() {
        let region = [regions[position], regions[axes.len() + position]];
        resized = match method.repetition(scale) {
            _ if scale == 1.0 && region == [0.0, 1.0] => resized,
            Some(count) => resized.repeat(axis, count)?,
            None => {
                let (old, new) = (
                    input.size(axis)?.require_fixed("Resize")?,
                    size.require_fixed("Resize")?,
                );
                resample(
                    node,
                    method,
                    &resized,
                    &Axis {
                        axis,
                        old,
                        new,
                        scale,
                        region,
                    },
                )?
            }
        };
    }
    if interpolates && input.dtype().is_integer() {
        resized.round()?
    } else {
        resized
    }
    .cast(input.dtype())
}

/// The new size and the scale of each axis.
fn targets(node: &Node, input: &Tensor, axes: &[isize]) -> Result<Vec<(Dim, f64)>> {
    let old = axes
        .iter()
        .map(|&axis| input.size(axis))
        .collect::<Result<Vec<_>>>()?;
    let real = |size: &Dim| size.require_fixed("Resize").map(|size| size as f64);
    if node
        .optional(3)?
        .is_none_or(|sizes| product(sizes.shape()) == 0)
    {
        let scales = match node.floats("scales") {
            Some(scales) => scales.iter().copied().map(f64::from).collect(),
            None => node
                .reals(if node.opset() < 11 { 1 } else { 2 })?
                .unwrap_or_default(),
        };
        require(
            scales.len() == axes.len()
                && scales.iter().all(|scale| *scale > 0.0 && scale.is_finite()),
            "each axis needs a size or a positive scale",
        )?;
        let scaled = |(old, scale): (Dim, f64)| match scale.fract() {
            0.0 => Ok((old * scale as usize, scale)),
            _ => Ok((
                Dim::from((real(&old)? as f32 * scale as f32) as usize),
                scale,
            )),
        };
        return old.into_iter().zip(scales).map(scaled).collect();
    }

    let new = node.shape(3)?;
    require(
        new.len() == axes.len(),
        "there must be one size for each axis",
    )?;
    let ratio = |(new, old): (&Dim, &Dim)| match (new.clone() / old).fixed() {
        Some(whole) if old.clone() * whole == *new => Ok(whole as f64),
        _ => Ok(real(new)? / real(old)?),
    };
    let scales = new
        .iter()
        .zip(&old)
        .map(ratio)
        .collect::<Result<Vec<_>>>()?;
    type Choice = fn(f64, f64) -> f64;
    let policies: [(&str, Option<Choice>); 3] = [
        ("stretch", None),
        ("not_larger", Some(f64::min)),
        ("not_smaller", Some(f64::max)),
    ];
    match node
        .choice("keep_aspect_ratio_policy", &policies)?
        .and_then(|choose| scales.iter().copied().reduce(choose))
    {
        Some(scale) => old
            .iter()
            .map(|old| Ok((Dim::from((scale * real(old)?).round() as usize), scale)))
            .collect(),
        None => Ok(new.into_iter().zip(scales).collect()),
    }
}
