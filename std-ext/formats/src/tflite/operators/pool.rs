//! Pools.

use crate::Fault;
use crate::tflite::node::Node;
use tensorplan_core::descriptor::{PoolKind, QuantizedPool};
use tensorplan_graph::Tensor;

pub fn average(node: &mut Node<'_, '_>) -> Result<Tensor, Fault> {
    pool(node, PoolKind::Average)
}

pub fn max(node: &mut Node<'_, '_>) -> Result<Tensor, Fault> {
    pool(node, PoolKind::Max)
}

fn pool(node: &mut Node<'_, '_>, kind: PoolKind) -> Result<Tensor, Fault> {
    let image = node.input(0)?;
    let window = node.windows(
        &image,
        [node.size_option(4, 0)?, node.size_option(3, 0)?],
        [1, 1],
    )?;
    Ok(image.quantized_pool(QuantizedPool {
        kind,
        window,
        output: node.output_range(5)?,
    })?)
}
