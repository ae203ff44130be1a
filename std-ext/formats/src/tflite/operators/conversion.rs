//! From one dtype or quantisation to another.

use super::table::{ANY, Entry, FLOAT, Importer::*, NUMBER};
use crate::tflite::node::Node;
use crate::tflite::quantized::{as_stored, round_half_away};
use crate::tflite::require;
use tensorplan_core::DType;
use tensorplan_graph::{Result, Tensor};

pub const OPERATORS: &[Entry] = &[
    Entry::new("CAST", ANY, One(cast)),
    Entry::new("DENSIFY", ANY, One(|node| node.input(0).cloned()))
        .note("Sparse weights are made dense on import."),
    Entry::new("DEQUANTIZE", NUMBER, One(|node| node.floats(0)))
        .note("Weights, float16 ones too, become float32 on import."),
    Entry::new("FAKE_QUANT", FLOAT, One(fake_quantize)),
    Entry::new("QUANTIZE", NUMBER, One(|node| converted(node, 0))),
];

fn cast(node: &Node<'_>) -> Result<Tensor> {
    let output = node.output()?;
    let dtype = if output.is_unsigned() {
        DType::U8
    } else {
        output.dtype()?
    };
    as_stored(node.input(0)?, node.info(0)?)?.cast(dtype)
}

/// An input, in the quantisation of the output.
pub fn converted(node: &Node<'_>, position: usize) -> Result<Tensor> {
    match node.input(position)?.dtype().is_float() {
        true => node.result()?.quantize(&node.floats(position)?),
        false => node.numbers(position)?.converted(node.result()?),
    }
}

/// Rounds to the grid over a range, which is first moved so that zero lies on it.
fn fake_quantize(node: &Node<'_>) -> Result<Tensor> {
    let (least, greatest, bits) = (
        node.option(0, 0f32)?,
        node.option(1, 0f32)?,
        node.size_option(2, 0)?,
    );
    require(
        bits <= 16 && least < greatest,
        "it needs a range, and at most 16 bits",
    )?;
    let steps = ((1 << bits) - 1 - i32::from(node.flag(3)?)) as f32;
    let scale = (greatest - least) / steps;
    let below = (-least / scale).round().max(0.0).min(steps);
    let (least, greatest) = (-below * scale, (steps - below) * scale);
    let counts = node
        .floats(0)?
        .clamp(least, greatest)?
        .sub(least)?
        .mul(scale.recip())?;
    round_half_away(&counts)?
        .cast(DType::F32)?
        .mul(scale)?
        .add(least)
}
