//! Comparisons, logic, and choosing by a condition.

use super::table::{ANY, BOOL, Entry, Importer::*, NUMBER};
use crate::tflite::node::Node;
use crate::tflite::quantized::fixed;
use tensorplan_core::fixed_point::Multiplier;
use tensorplan_graph::{Dim, Result, Tensor};

pub const OPERATORS: &[Entry] = &[
    Entry::new(
        "EQUAL",
        ANY,
        One(|node| side(node, 0)?.equal(side(node, 1))),
    ),
    Entry::new(
        "GREATER",
        NUMBER,
        One(|node| side(node, 0)?.greater(side(node, 1))),
    ),
    Entry::new(
        "GREATER_EQUAL",
        NUMBER,
        One(|node| side(node, 0)?.greater_equal(side(node, 1))),
    ),
    Entry::new(
        "LESS",
        NUMBER,
        One(|node| side(node, 0)?.less(side(node, 1))),
    ),
    Entry::new(
        "LESS_EQUAL",
        NUMBER,
        One(|node| side(node, 0)?.less_equal(side(node, 1))),
    ),
    Entry::new(
        "LOGICAL_AND",
        BOOL,
        One(|node| node.input(0)?.and(node.input(1)?)),
    ),
    Entry::new(
        "LOGICAL_OR",
        BOOL,
        One(|node| node.input(0)?.or(node.input(1)?)),
    ),
    Entry::new(
        "NOT_EQUAL",
        ANY,
        One(|node| side(node, 0)?.not_equal(side(node, 1))),
    ),
    Entry::new("SELECT", ANY, One(select)),
    Entry::new(
        "SELECT_V2",
        ANY,
        One(|node| node.input(0)?.where_(node.input(1)?, node.input(2)?)),
    ),
];

/// One side of a comparison. Quantised numbers are compared as multiples of 1/256.
fn side(node: &Node<'_>, position: usize) -> Result<Tensor> {
    let elements = node.input(position)?;
    if !(node.is_quantized(0) && node.is_quantized(1)) {
        return Ok(elements.clone());
    }
    let input = node.affine(position)?;
    fixed::rescale(
        &input.centred(elements)?.shift_left(8)?,
        Multiplier::from_real(input.scale.into()),
    )
}

/// The condition goes along the first axes.
fn select(node: &Node<'_>) -> Result<Tensor> {
    let (condition, then) = (node.input(0)?, node.input(1)?);
    let mut shape = condition.shape().to_vec();
    shape.resize(then.rank().max(shape.len()), Dim::from(1));
    condition.reshape(shape)?.where_(then, node.input(2)?)
}
