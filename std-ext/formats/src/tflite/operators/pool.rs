//! Pools.

use super::layer::{windows, with_channels_first};
use super::table::{Entry, FLOAT, Importer::*, REAL};
use crate::tflite::node::{Node, axes};

use tensorplan_core::DType;
use tensorplan_core::descriptor::{PoolKind, Pooling, QuantizedPool, QuantizedWidePool, Window};
use tensorplan_graph::{Result, Tensor};

pub const OPERATORS: &[Entry] = &[
    Entry::new(
        "AVERAGE_POOL_2D",
        REAL,
        One(|node| pool(node, PoolKind::Average)),
    ),
    Entry::new("L2_POOL_2D", FLOAT, One(root_mean_square)),
    Entry::new("MAX_POOL_2D", REAL, One(|node| pool(node, PoolKind::Max))),
];

fn pool_windows(node: &Node<'_>) -> Result<[Window; 2]> {
    let sizes = [node.size_option(4, 0)?, node.size_option(3, 0)?];
    let lengths = &axes::<4>(node.input(0)?, "the input")?[1..3];
    let windows = windows(node, lengths, &sizes, None)?;
    Ok([0, 1].map(|axis| trimmed(windows[axis], lengths[axis].fixed().unwrap_or(usize::MAX))))
}

/// Without the taps that are only ever over padding, of which a file may ask for millions.
fn trimmed(window: Window, length: usize) -> Window {
    let padding = window.padding.map(|amount| amount.min(length));
    let [before, after] = [0, 1].map(|end| window.padding[end] - padding[end]);
    Window {
        size: window.size - before - after,
        padding,
        ..window
    }
}

fn plain(image: &Tensor, kind: PoolKind, windows: [Window; 2]) -> Result<Tensor> {
    let pooling = if kind == PoolKind::Max {
        Pooling::Max
    } else {
        Pooling::Average
    };
    with_channels_first(image, &windows, |image, options| {
        image.pool(pooling, &windows.map(|window| window.size), options)
    })
}

fn pool(node: &Node<'_>, kind: PoolKind) -> Result<Tensor> {
    let (image, window, activation) = (node.input(0)?, pool_windows(node)?, node.activation(5)?);
    if !node.is_quantized(0) {
        return activation.apply(&plain(image, kind, window)?);
    }
    let output = node.result()?.limited(activation)?;
    // A mean of uint8 rounds its ties up, where one of int8 rounds them away from zero.
    let offset = if kind == PoolKind::Average && node.info(0)?.is_unsigned() {
        128
    } else {
        0
    };
    if image.dtype() == DType::I8 && offset == 0 {
        return image.quantized_pool(QuantizedPool {
            kind,
            window,
            output: output.output_range()?,
        });
    }
    let bounds = output.bounds.map(|bound| bound as i16);
    image.quantized_wide_pool(QuantizedWidePool {
        kind,
        window,
        offset,
        bounds,
    })
}

fn root_mean_square(node: &Node<'_>) -> Result<Tensor> {
    let means = plain(
        &node.input(0)?.square()?,
        PoolKind::Average,
        pool_windows(node)?,
    )?;
    node.activation(5)?.apply(&means.sqrt()?)
}
