//! Operators that read an image between its pixels, at places that are data.

use super::prelude::*;
use super::resampling::cubic_pieces;
use super::windows::Windows;

pub const OPERATORS: &[Operator] = &[
    one("AffineGrid", affine_grid),
    one("DeformConv", deformed_conv),
    one("GridSample", grid_sample),
];

/// The `i64` pixels along one axis that some points are made of, and their weights, as `[batch, taps, points]`.
pub struct Taps {
    pub pixels: Tensor,
    pub weights: Tensor,
}

#[derive(Clone, Copy)]
pub enum Filter {
    Nearest,
    Linear,
    Cubic,
}

impl Taps {
    /// For coordinates of `[batch, points]`.
    pub fn around(coordinates: &Tensor, filter: Filter) -> Result<Self> {
        let coordinates = coordinates.unsqueeze(1)?;
        let (first, count) = match filter {
            Filter::Nearest => (coordinates.round()?, 1),
            Filter::Linear => (coordinates.floor()?, 2),
            Filter::Cubic => (coordinates.floor()?.sub(1)?, 4),
        };
        let places = first.add(Tensor::iota(count)?.unsqueeze(1)?.cast(first.dtype()))?;
        let distances = places.sub(&coordinates)?.abs()?;
        let weights = match filter {
            Filter::Nearest => distances.full_like(1)?,
            Filter::Linear => (1.0 - distances)?,
            Filter::Cubic => {
                let [near, far] = cubic_pieces(-0.75).map(|piece| {
                    piece[1..]
                        .iter()
                        .try_fold(distances.full_like(piece[0])?, |sum, &term| {
                            sum.mul(&distances)?.add(term)
                        })
                });
                distances.less_equal(1)?.where_(&near?, far)?
            }
        };
        Ok(Self {
            pixels: places.cast(DType::I64)?,
            weights,
        })
    }
}

/// The weighted taps of `[batch, channels, …]` images, as `[batch, channels, taps, points]`. Pixels outside are zero.
pub fn weighted(images: &Tensor, axes: &[Taps]) -> Result<Tensor> {
    require(
        images.rank() == axes.len() + 2 && !axes.is_empty(),
        "each point needs one coordinate for each spatial axis",
    )?;
    let [batch, _, points] = sizes(&axes[0].pixels, "the points")?;
    let (mut positions, mut weights) = (
        Tensor::zeros(DType::I64, [1, 1, 1])?,
        Tensor::ones(images.dtype(), [1, 1, 1])?,
    );
    let merged = |outer: Tensor| outer.reshape([&batch, &product(&outer.shape()[1..3]), &points]);
    for (taps, size) in axes.iter().zip(&images.shape()[2..]) {
        let inside = taps.pixels.clamp(0, index(size)?.sub(1))?;
        let own = inside.equal(&taps.pixels)?.where_(&taps.weights, 0)?;
        positions = merged(
            positions
                .unsqueeze(2)?
                .mul(index(size)?)?
                .add(inside.unsqueeze(1))?,
        )?;
        weights = merged(weights.unsqueeze(2)?.mul(own.unsqueeze(1))?)?;
    }
    let pixels = images
        .flatten_from(2)?
        .gather(&positions.flatten_from(1)?.unsqueeze(1)?, 2)?;
    let weights = weights.unsqueeze(1)?;
    weights.not_equal(0)?.where_(
        &pixels
            .reshape([batch, images.size(1)?, weights.size(2)?, points])?
            .mul(&weights)?,
        0,
    )
}

fn grid_sample(node: &Node) -> Result<Tensor> {
    use Filter::*;
    let (input, grid, at_corners) = (
        node.input(0)?,
        node.input(1)?,
        node.flag("align_corners", false),
    );
    let filter = node.choice(
        "mode",
        &[
            ("linear", Linear),
            ("bilinear", Linear),
            ("nearest", Nearest),
            ("cubic", Cubic),
            ("bicubic", Cubic),
        ],
    )?;
    let reflects = node.choice(
        "padding_mode",
        &[
            ("zeros", None),
            ("border", Some(false)),
            ("reflection", Some(true)),
        ],
    )?;
    let rank = input.rank().saturating_sub(2);
    require(
        grid.rank() == input.rank()
            && rank > 0
            && grid.size(-1)?.require_fixed("GridSample")? == rank,
        "the grid does not suit the input's rank",
    )?;

    in_full_precision(&input, |input| {
        let taps = |(axis, size): (usize, &Dim)| {
            let (last, shares) = (
                index(size)?.sub(1)?,
                grid.select(-1, -1 - axis as isize)?
                    .flatten_from(1)?
                    .cast(input.dtype())?
                    .add(1)?,
            );
            let coordinates = match at_corners {
                true => shares.div(2)?.mul(last.cast(input.dtype())),
                false => shares
                    .mul(Tensor::from_size(size, input.dtype()))?
                    .sub(1)?
                    .div(2),
            };
            let Taps { pixels, weights } = Taps::around(&coordinates?, filter)?;
            let pixels = match reflects {
                None => pixels,
                Some(false) => pixels.clamp(0, last)?,
                Some(true) => {
                    let mirror = last.mul(2)?.add(i64::from(!at_corners))?;
                    let phase = pixels.modulo(mirror.add(i64::from(!at_corners))?.maximum(1))?;
                    phase.minimum(mirror.sub(&phase))?
                }
            };
            Ok(Taps { pixels, weights })
        };
        let axes = input.shape()[2..]
            .iter()
            .enumerate()
            .map(taps)
            .collect::<Result<Vec<_>>>()?;
        weighted(input, &axes)?
            .sum(2)?
            .reshape([&input.shape()[..2], &grid.shape()[1..=rank]].concat())
    })
}

fn affine_grid(node: &Node) -> Result<Tensor> {
    let (shape, at_corners) = (node.shape(1)?, node.flag("align_corners", false));
    require(shape.len() > 2, "the size must have spatial axes")?;
    let (transforms, ones) = (node.input(0)?, Tensor::ones(DType::F64, &shape[2..])?);
    let coordinate = |axis: isize| {
        let (steps, size) = (
            ones.indices(axis)?.cast(DType::F64)?.mul(2)?,
            Tensor::from_size(ones.size(axis)?, DType::F64)?,
        );
        if at_corners {
            steps.div(size.sub(1)?.maximum(1))
        } else {
            steps.add(1)?.div(size)
        }?
        .sub(1)?
        .mul(&ones)
    };
    let coordinates = (0..ones.rank() as isize)
        .rev()
        .map(coordinate)
        .chain([Ok(ones.clone())])
        .collect::<Result<Vec<_>>>()?;
    let points = Tensor::stack(&coordinates, 0)?.flatten_from(1)?;
    let moved = transforms
        .cast(DType::F64)?
        .matmul(&points)?
        .transpose()?
        .cast(transforms.dtype())?;
    moved.reshape([&shape[..1], &shape[2..], &[ones.rank().into()]].concat())
}

fn deformed_conv(node: &Node) -> Result<Tensor> {
    let (input, filters, offsets) = (node.input(0)?, node.input(1)?, node.input(2)?);
    let Windows {
        size,
        stride,
        dilation,
        padding,
    } = super::convolution::windows(node, &input, &filters)?;
    require(
        offsets.rank() == input.rank(),
        "the offsets and the input differ in rank",
    )?;
    let (groups, offset_groups) = (
        node.count("group", Some(1))?,
        node.count("offset_group", Some(1))?,
    );
    let (batch, spatial, taps) = (
        input.size(0)?,
        &offsets.shape()[2..],
        product(&filters.shape()[2..]),
    );
    let (images, points) = (batch.clone() * offset_groups, product(spatial));
    let results = Tensor::zeros(
        DType::Bool,
        size.iter().map(Dim::from).chain(spatial.iter().cloned()),
    )?;

    in_full_precision(&input, |input| {
        let offsets =
            offsets
                .cast(input.dtype())?
                .reshape(shape![&images, &taps, size.len(), &points])?;
        let around = |axis: usize| {
            let steps = |axis: usize, step: usize| results.indices(axis as isize)?.mul(step as i64);
            let regular = steps(axis, dilation[axis])?
                .add(steps(size.len() + axis, stride[axis]))?
                .sub(padding[axis][0] as i64)?;
            let regular = regular
                .cast(input.dtype())?
                .broadcast_to(results.shape())?
                .reshape([&taps, &points])?;
            Taps::around(
                &offsets
                    .select(2, axis as isize)?
                    .add(regular)?
                    .flatten_from(1)?,
                Filter::Linear,
            )
        };
        let grouped = input.reshape(
            [
                &[images.clone(), input.size(1)? / offset_groups],
                &input.shape()[2..],
            ]
            .concat(),
        )?;
        let mut columns = weighted(
            &grouped,
            &(0..size.len()).map(around).collect::<Result<Vec<_>>>()?,
        )?
        .sum(2)?;
        if let Some(mask) = node.optional(4)? {
            columns = columns.mul(mask.cast(input.dtype())?.reshape(shape![
                &images,
                1,
                taps.clone() * &points
            ]))?;
        }
        let (count, depth) = (filters.size(0)?, product(&filters.shape()[1..]));
        let filters =
            filters
                .cast(input.dtype())?
                .reshape(shape![groups, count.clone() / groups, &depth])?;
        let sums = filters.matmul(&columns.reshape(shape![&batch, groups, depth, &points])?)?;
        super::convolution::with_bias(
            sums.reshape([&[batch.clone(), count], spatial].concat())?,
            node.optional(3)?,
        )
    })
}
