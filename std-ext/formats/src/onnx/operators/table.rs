//! All the operators, by name.

use super::super::node::Node;
use super::super::value::{Value, values};
use super::*;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use tensorplan_graph::{Result, Tensor};

const FAMILIES: &[&[Operator]] = &[
    activations::OPERATORS,
    attention::OPERATORS,
    bits::OPERATORS,
    control::OPERATORS,
    convolution::OPERATORS,
    creation::OPERATORS,
    einsum::OPERATORS,
    elementwise::OPERATORS,
    indexing::OPERATORS,
    losses::OPERATORS,
    microsoft_attention::OPERATORS,
    microsoft_fused::OPERATORS,
    microsoft_quantized::OPERATORS,
    ngrams::OPERATORS,
    normalization::OPERATORS,
    pooling::OPERATORS,
    products::OPERATORS,
    quantization::OPERATORS,
    quantized_products::OPERATORS,
    recurrent::OPERATORS,
    reductions::OPERATORS,
    regions::OPERATORS,
    resize::OPERATORS,
    sampling::OPERATORS,
    selection::OPERATORS,
    sequences::OPERATORS,
    shapes::OPERATORS,
    signal::OPERATORS,
    slicing::OPERATORS,
];

static BY_NAME: LazyLock<BTreeMap<&str, &Operator>> = LazyLock::new(|| {
    FAMILIES
        .iter()
        .copied()
        .flatten()
        .map(|operator| (operator.name, operator))
        .collect()
});

#[derive(Clone, Copy)]
pub struct Operator {
    name: &'static str,
    importer: Importer,
    note: &'static str,
}

#[derive(Clone, Copy)]
enum Importer {
    Unary(fn(&Tensor) -> Result<Tensor>),
    Binary(fn(&Tensor, Tensor) -> Result<Tensor>),
    One(fn(&Node) -> Result<Tensor>),
    Many(fn(&Node) -> Result<Vec<Tensor>>),
    General(fn(&Node) -> Result<Vec<Value>>),
}

const fn operator(name: &'static str, importer: Importer) -> Operator {
    Operator {
        name,
        importer,
        note: "",
    }
}

/// A function of one tensor.
pub const fn unary(name: &'static str, import: fn(&Tensor) -> Result<Tensor>) -> Operator {
    operator(name, Importer::Unary(import))
}

/// A function of two tensors.
pub const fn binary(name: &'static str, import: fn(&Tensor, Tensor) -> Result<Tensor>) -> Operator {
    operator(name, Importer::Binary(import))
}

/// An operator that gives one tensor.
pub const fn one(name: &'static str, import: fn(&Node) -> Result<Tensor>) -> Operator {
    operator(name, Importer::One(import))
}

/// An operator that gives several. It may give more than the node has outputs.
pub const fn many(name: &'static str, import: fn(&Node) -> Result<Vec<Tensor>>) -> Operator {
    operator(name, Importer::Many(import))
}

/// An operator that may give other values than plain tensors.
pub const fn general(name: &'static str, import: fn(&Node) -> Result<Vec<Value>>) -> Operator {
    operator(name, Importer::General(import))
}

impl Operator {
    /// Adds what the manual says of it.
    pub const fn noting(self, note: &'static str) -> Self {
        Self { note, ..self }
    }

    pub fn import(&self, node: &Node) -> Result<Vec<Value>> {
        Ok(match self.importer {
            Importer::Unary(import) => values([import(&node.input(0)?)?]),
            Importer::Binary(import) => values([import(&node.input(0)?, node.input(1)?)?]),
            Importer::One(import) => values([import(node)?]),
            Importer::Many(import) => values(import(node)?),
            Importer::General(import) => import(node)?,
        })
    }
}

pub fn find(name: &str) -> Option<&'static Operator> {
    BY_NAME.get(name).copied()
}

/// The supported operators as a Markdown table, in which those with the same note share a row.
pub fn operator_table() -> String {
    let mut rows = BTreeMap::<&str, Vec<String>>::new();
    for operator in BY_NAME.values() {
        rows.entry(operator.note)
            .or_default()
            .push(format!("`{}`", operator.name));
    }
    let mut rows = Vec::from_iter(
        rows.iter()
            .map(|(note, names)| format!("| {} | {note} |\n", names.join(", "))),
    );
    rows.sort();
    format!("| Operators | Notes |\n|---|---|\n{}", rows.concat())
}
