//! Convolutions.

use super::layer::{Layer, windows};
use super::table::{Entry, FLOAT, Importer::*, REAL};
use crate::tflite::node::{Node, axes, fixed_axes};
use tensorplan_graph::{Result, Tensor};

pub const OPERATORS: &[Entry] = &[
    Entry::new("CONV_2D", REAL, One(|node| planar(node, [0, 1, 2, 3], 3)))
        .note("Any size, stride, dilation and groups."),
    Entry::new("CONV_3D", FLOAT, One(volumetric)),
    Entry::new(
        "DEPTHWISE_CONV_2D",
        REAL,
        One(|node| planar(node, [3, 1, 2, 0], 4)),
    )
    .note("Any depth multiplier."),
];

/// `order` puts the filters first in the weights, and the channels last.
fn planar(node: &Node<'_>, order: [isize; 4], activation_field: usize) -> Result<Tensor> {
    let mut layer = Layer::new(node, [0, 1, 2], node.activation(activation_field)?)?;
    let (image, sizes) = (
        node.input(0)?,
        fixed_axes::<4>(&layer.weights, "the weights")?,
    );
    layer.weights = layer.weights.permute(order)?;
    let lengths = &axes::<4>(image, "the input")?[1..3];
    layer.convolve(
        image,
        &windows(node, lengths, &sizes[1..3], Some(activation_field))?,
    )
}

fn volumetric(node: &Node<'_>) -> Result<Tensor> {
    let mut layer = Layer::new(node, [0, 1, 2], node.activation(4)?)?;
    let (image, sizes) = (
        node.input(0)?,
        fixed_axes::<5>(&layer.weights, "the weights")?,
    );
    layer.weights = layer.weights.move_axis(-1, 0)?;
    let lengths = &axes::<5>(image, "the input")?[1..4];
    layer.convolve(image, &windows(node, lengths, &sizes[..3], Some(4))?)
}
