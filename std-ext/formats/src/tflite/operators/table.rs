//! Which operators can be imported, and by what.

use super::*;
use crate::tflite::context::Value;
use crate::tflite::node::Node;
use crate::tflite::quantized::as_stored;
use crate::tflite::schema::{Operator, Subgraph};
use crate::tflite::tensor_info::TensorInfo;
use crate::{CustomNode, CustomOperator, CustomOperators};
use tensorplan_core::DType;
use tensorplan_graph::{Result, Tensor};

const FAMILIES: &[&[Entry]] = &[
    activation::OPERATORS,
    arithmetic::OPERATORS,
    blocks::OPERATORS,
    comparison::OPERATORS,
    control::OPERATORS,
    conversion::OPERATORS,
    convolution::OPERATORS,
    dense::OPERATORS,
    detection::OPERATORS,
    functions::OPERATORS,
    indexing::OPERATORS,
    joining::OPERATORS,
    lstm::OPERATORS,
    normalization::OPERATORS,
    pool::OPERATORS,
    recurrent::OPERATORS,
    reduction::OPERATORS,
    resize::OPERATORS,
    shape::OPERATORS,
    slicing::OPERATORS,
    transposed::OPERATORS,
];

/// The kinds of data that an operator takes, as bits of a set.
pub type Kinds = u8;
pub const FLOAT: Kinds = 1;
pub const INT8: Kinds = 2;
pub const INT16: Kinds = 4;
pub const INTEGER: Kinds = 8;
pub const BOOL: Kinds = 16;
pub const COMPLEX: Kinds = 32;
pub const REAL: Kinds = FLOAT | INT8 | INT16;
pub const NUMBER: Kinds = REAL | INTEGER;
pub const ANY: Kinds = NUMBER | BOOL | COMPLEX;

const KIND_NAMES: [&str; 6] = ["float", "int8", "int16", "integer", "bool", "complex"];

/// Records one node.
#[derive(Clone, Copy)]
pub enum Importer<'a> {
    One(fn(&Node<'_>) -> Result<Tensor>),
    Several(fn(&Node<'_>) -> Result<Vec<Tensor>>),
    Values(fn(&Node<'_>) -> Result<Vec<Value>>),
    /// A function of each element.
    Function(fn(&Tensor) -> Result<Tensor>),
    Custom(&'a CustomOperator),
}

pub struct Entry {
    name: &'static str,
    kinds: Kinds,
    /// The input that must be of one of those kinds.
    data: usize,
    note: &'static str,
    importer: Importer<'static>,
}

impl Entry {
    pub const fn new(name: &'static str, kinds: Kinds, importer: Importer<'static>) -> Self {
        Self {
            name,
            kinds,
            data: 0,
            note: "",
            importer,
        }
    }

    pub const fn with_data_at(self, data: usize) -> Self {
        Self { data, ..self }
    }

    pub const fn note(self, note: &'static str) -> Self {
        Self { note, ..self }
    }
}

impl Importer<'_> {
    pub fn record(self, node: &Node<'_>) -> Result<Vec<Value>> {
        let tensors = match self {
            Self::One(importer) => vec![importer(node)?],
            Self::Several(importer) => importer(node)?,
            Self::Values(importer) => return importer(node),
            Self::Function(function) => vec![functions::apply(node, function)?],
            Self::Custom(operator) => operator(&custom_node(node)?)?,
        };
        Ok(tensors.into_iter().map(Value::Tensor).collect())
    }
}

fn custom_node(node: &Node<'_>) -> Result<CustomNode> {
    let input = |input: &Option<(Value, TensorInfo<'_>)>| {
        input
            .as_ref()
            .map(|(value, info)| as_stored(value.tensor()?, info))
            .transpose()
    };
    Ok(CustomNode {
        inputs: node.inputs.iter().map(input).collect::<Result<_>>()?,
        options: node.operator.custom_options.to_vec(),
        outputs: node.outputs.len(),
        ..CustomNode::default()
    })
}

fn entries() -> impl Iterator<Item = &'static Entry> {
    FAMILIES.iter().copied().flatten()
}

/// The importer of an operator, or else a description of what is missing.
pub fn find<'a>(
    operator: &Operator<'_>,
    subgraph: &Subgraph<'_>,
    custom: &'a CustomOperators,
) -> Result<Importer<'a>, String> {
    let name = &operator.kind;
    if let Some(operator) = custom.get(name) {
        return Ok(Importer::Custom(operator));
    }
    // Only the names of builtin operators are all capitals.
    let is_match = |entry: &&Entry| {
        entry.name == name && operator.is_custom == name.contains(char::is_lowercase)
    };
    let entry = entries()
        .find(is_match)
        .ok_or_else(|| match operator.is_custom {
            true => format!("the custom operator {name:?}"),
            false => name.clone(),
        })?;
    // A tensor that cannot be read at all is reported by the node that reads it.
    let data = operator
        .inputs
        .get(entry.data)
        .and_then(|&index| subgraph.tensor(index).ok());
    match data
        .as_ref()
        .and_then(|data| Some((data.dtype().ok()?, data)))
    {
        Some((dtype, data)) if entry.kinds & kind(dtype, data) == 0 => Err(format!(
            "{name} on {dtype}, which takes {}",
            describe(entry.kinds)
        )),
        _ => Ok(entry.importer),
    }
}

fn kind(dtype: DType, info: &TensorInfo<'_>) -> Kinds {
    match dtype {
        DType::I8 if !info.scales.is_empty() => INT8,
        DType::I16 if !info.scales.is_empty() => INT16,
        DType::Bool => BOOL,
        _ if dtype.is_integer() => INTEGER,
        _ if dtype.is_float() => FLOAT,
        _ => COMPLEX,
    }
}

fn describe(kinds: Kinds) -> String {
    let names = KIND_NAMES
        .into_iter()
        .enumerate()
        .filter(|(bit, _)| kinds >> bit & 1 == 1);
    match kinds {
        ANY => "any".to_owned(),
        _ => Vec::from_iter(names.map(|(_, name)| name)).join(", "),
    }
}

/// An operator that can be imported.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OperatorSummary {
    /// Its name in the schema.
    pub name: &'static str,
    /// The kinds of data that it takes, in words.
    pub data: String,
    /// Its limits, and what else is worth knowing.
    pub note: &'static str,
}

/// The operators that can be imported, by name.
pub fn supported_operators() -> Vec<OperatorSummary> {
    let summary = |entry: &Entry| OperatorSummary {
        name: entry.name,
        data: describe(entry.kinds),
        note: entry.note,
    };
    let mut operators: Vec<_> = entries().map(summary).collect();
    operators.sort_by_key(|operator| operator.name);
    operators
}
