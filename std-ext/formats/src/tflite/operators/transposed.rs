//! Transposed convolutions.
//!
//! With a stride of `s`, the results fall into `s` *phases* along each axis, and each phase is
//! an ordinary convolution by every `s`th tap. So one convolution with the phases as further
//! filters, interleaved afterwards, has the same sums and multiplies few zeros.

use super::layer::{Arithmetic, Layer, windows};
use super::table::{Entry, FLOAT, Importer::*, REAL};
use crate::tflite::node::{Node, axes, fixed_axes};
use crate::tflite::{constants, require};
use tensorplan_core::descriptor::Window;
use tensorplan_graph::{Dim, Result, Tensor};

/// The most that the strides may multiply to.
const MAX_PHASES: usize = 1 << 12;

pub const OPERATORS: &[Entry] = &[
    Entry::new("CONV_3D_TRANSPOSE", FLOAT, One(volumetric))
        .with_data_at(2)
        .note("Without dilation."),
    Entry::new("TRANSPOSE_CONV", REAL, One(planar)).with_data_at(2),
];

fn planar(node: &Node<'_>) -> Result<Tensor> {
    let layer = Layer::new(node, [2, 1, 3], node.activation(3)?)?;
    fixed_axes::<4>(&layer.weights, "the weights")?;
    axes::<4>(node.input(2)?, "the input")?;
    transposed(node, layer, None)
}

fn volumetric(node: &Node<'_>) -> Result<Tensor> {
    let mut layer = Layer::new(node, [2, 1, 3], node.activation(4)?)?;
    fixed_axes::<5>(&layer.weights, "the weights")?;
    axes::<5>(node.input(2)?, "the input")?;
    layer.weights = layer.weights.move_axis(3, 0)?;
    transposed(node, layer, Some(4))
}

fn transposed(node: &Node<'_>, layer: Layer, dilations_after: Option<usize>) -> Result<Tensor> {
    let (image, shape, sizes) = (
        node.input(2)?,
        node.output_shape(0, ..)?,
        layer.weights.fixed_shape()?,
    );
    require(
        shape.len() == image.rank(),
        "the output's shape has the wrong rank",
    )?;
    let spatial = 1..image.rank() - 1;
    let forward = windows(
        node,
        &shape[spatial.clone()],
        &sizes[spatial.clone()],
        dilations_after,
    )?;
    require(
        forward.iter().all(|window| window.dilation == 1),
        "dilation is not supported",
    )?;

    let (mut phase_windows, mut positions) = (Vec::new(), Vec::new());
    for (axis, window) in spatial.clone().zip(&forward) {
        let [input, output] = [image.shape(), &shape]
            .map(|shape| shape[axis].require_fixed("a transposed convolution"));
        let (input, taps) = (input?, window.size.div_ceil(window.stride));
        let after = (window.padding[0] + output?)
            .div_ceil(window.stride)
            .saturating_sub(input);
        phase_windows.push(Window {
            padding: [taps - 1, after],
            ..Window::of(taps)
        });
        positions.push(input + after);
    }
    let strides = Vec::from_iter(forward.iter().map(|window| window.stride));
    let phases = by_phase(layer, &strides)?.convolve(image, &phase_windows)?;

    let (rank, batch, filters) = (
        strides.len() as isize,
        [image.size(0)?],
        [Dim::from(sizes[0])],
    );
    let framed = |inner: Vec<usize>| {
        batch
            .iter()
            .cloned()
            .chain(inner.into_iter().map(Dim::from))
            .chain(filters.clone())
    };
    let order = (1..=rank).flat_map(|axis| [axis, axis + rank]);
    let whole = phases
        .reshape(framed([&positions[..], &strides].concat()))?
        .permute([0].into_iter().chain(order).chain([-1]))?
        .reshape(framed(
            positions
                .iter()
                .zip(&strides)
                .map(|(count, stride)| count * stride)
                .collect(),
        ))?;
    spatial
        .zip(&forward)
        .try_fold(whole, |result, (axis, window)| {
            result.strided_slice(axis as isize, window.padding[0], &shape[axis], 1)
        })
}

/// The layer with the filters `[phases…, filters]`, each of its phase's taps in reverse.
fn by_phase(mut layer: Layer, strides: &[usize]) -> Result<Layer> {
    let count = strides
        .iter()
        .fold(1usize, |count, &stride| count.saturating_mul(stride));
    require(
        count <= MAX_PHASES,
        "the strides multiply to more than 4,096",
    )?;
    let mut zero = 0;
    if let Arithmetic::Integer(integer) = &mut layer.arithmetic {
        zero = integer.weight_zero_point;
        if integer.multipliers.len() > 1 {
            integer.multipliers = integer.multipliers.repeat(count);
        }
    }
    let mut sizes = layer.weights.fixed_shape()?;
    let (mut weights, mut split) = (layer.weights, vec![sizes[0]]);
    for (axis, &stride) in (1..).zip(strides) {
        sizes[axis] = sizes[axis].div_ceil(stride);
        weights = constants::lengthen(&weights, axis, sizes[axis] * stride, zero)?;
        split.extend([sizes[axis], stride]);
    }
    split.extend(sizes.last());
    sizes[0] *= count;
    let taps = (0..strides.len() as isize).map(|axis| 2 * axis + 1);
    let order = taps
        .clone()
        .map(|axis| axis + 1)
        .chain([0])
        .chain(taps.clone())
        .chain([-1]);
    let mirrored = taps
        .into_iter()
        .try_fold(weights.reshape(split)?, |weights, axis| weights.flip(axis))?;
    Ok(Layer {
        weights: mirrored.permute(order)?.reshape(sizes)?,
        bias: layer
            .bias
            .map(|bias| constants::join(&vec![bias; count]))
            .transpose()?,
        arithmetic: layer.arithmetic,
    })
}
