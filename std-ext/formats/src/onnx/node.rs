//! What an operator's importer sees of its node.

use super::proto::{self, AttributeKind as Kind};
use super::scope::Scope;
use super::value::{Value, dtype, refuse, tensors};
use crate::{Attribute, CustomNode};
use std::cell::Cell;
use tensorplan_core::DType;
use tensorplan_core::descriptor::Window;
use tensorplan_graph::{Dim, Error, Reader, Result, Tensor};

pub struct Node<'a> {
    scope: &'a Scope<'a>,
    pub values: Vec<Value>,
    pub attributes: Vec<(&'a str, &'a proto::Attribute)>,
    pub outputs: &'a [String],
    /// An attribute that was asked for as another type than it has.
    mistyped: Cell<Option<(&'static str, Kind)>>,
}

impl<'a> Node<'a> {
    pub fn new(
        scope: &'a Scope<'a>,
        values: Vec<Value>,
        attributes: Vec<(&'a str, &'a proto::Attribute)>,
        outputs: &'a [String],
    ) -> Self {
        Self {
            scope,
            values,
            attributes,
            outputs,
            mistyped: None.into(),
        }
    }

    pub fn opset(&self) -> i64 {
        self.scope.opset
    }

    pub fn reader(&self) -> &Reader<'a> {
        self.scope.reader
    }

    pub fn wants(&self, output: usize) -> bool {
        self.outputs
            .get(output)
            .is_some_and(|name| !name.is_empty())
    }

    pub fn value(&self, position: usize) -> &Value {
        self.values.get(position).unwrap_or(&Value::Absent)
    }

    pub fn optional(&self, position: usize) -> Result<Option<Tensor>> {
        match self.value(position) {
            Value::Absent => Ok(None),
            value => value.tensor().map(Some),
        }
    }

    /// The same, for an input that may also be four-bit weights.
    pub fn widened(&self, position: usize) -> Result<Option<Tensor>> {
        match self.value(position) {
            Value::Nibbles(values) => Ok(Some(values.clone())),
            _ => self.optional(position),
        }
    }

    pub fn input(&self, position: usize) -> Result<Tensor> {
        self.optional(position)?
            .ok_or_else(|| missing_input(position))
    }

    pub fn inputs(&self) -> Result<Vec<Tensor>> {
        self.input(0).and_then(|_| tensors(&self.values))
    }

    /// An input with one element, as a tensor with no axes.
    pub fn scalar(&self, position: usize) -> Result<Option<Tensor>> {
        self.optional(position)?
            .map(|input| input.reshape([0; 0]))
            .transpose()
    }

    /// The elements of an input, which decide a shape and may be open.
    pub fn dims(&self, position: usize) -> Result<Option<Vec<Dim>>> {
        self.optional(position)?
            .map(|input| self.reader().integers(&input))
            .transpose()
    }

    /// The same for an input that must be there, and has no negative elements.
    pub fn shape(&self, position: usize) -> Result<Vec<Dim>> {
        let shape = self
            .dims(position)?
            .ok_or_else(|| missing_input(position))?;
        match shape
            .iter()
            .find(|size| size.number().is_some_and(|size| size < 0))
        {
            Some(size) => refuse(format!("input {position} has the negative size {size}")),
            None => Ok(shape),
        }
    }

    /// The same for an input with one element.
    pub fn size(&self, position: usize) -> Result<Dim> {
        self.scalar(position)?;
        Ok(self.shape(position)?.remove(0))
    }

    /// A list that is an attribute in older opsets, and an input in newer ones.
    pub fn list(&self, name: &'static str, position: usize) -> Result<Option<Vec<Dim>>> {
        match self.integers(name) {
            Some(list) => Ok(Some(list.iter().copied().map(Dim::signed).collect())),
            None => self.dims(position),
        }
    }

    /// The same, for axes and other integers that cannot stay open.
    pub fn fixed_list(&self, name: &'static str, position: usize) -> Result<Option<Vec<isize>>> {
        self.list(name, position)?
            .map(|list| list.iter().map(number).collect())
            .transpose()
    }

    /// The elements of an input, which decide a shape.
    pub fn reals(&self, position: usize) -> Result<Option<Vec<f64>>> {
        let read = |input| {
            Ok(self
                .reader()
                .array(&input)?
                .scalars()
                .map(|value| value.real())
                .collect())
        };
        self.optional(position)?.map(read).transpose()
    }

    pub fn attribute(&self, name: &'static str, kind: Kind) -> Option<&'a proto::Attribute> {
        let &(_, attribute) = self.attributes.iter().find(|(own, _)| *own == name)?;
        if attribute.kind() != kind {
            self.mistyped.set(Some((name, kind)));
        }
        Some(attribute)
    }

    pub fn check_attributes(&self) -> Result<()> {
        self.mistyped.get().map_or(Ok(()), |(name, kind)| {
            refuse(format!("the attribute {name} must have the type {kind:?}"))
        })
    }

    pub fn integer(&self, name: &'static str) -> Option<i64> {
        self.attribute(name, Kind::Integer)
            .map(|attribute| attribute.integer)
    }

    pub fn integers(&self, name: &'static str) -> Option<&'a [i64]> {
        self.attribute(name, Kind::Integers)
            .map(|attribute| &attribute.integers[..])
    }

    pub fn flag(&self, name: &'static str, default: bool) -> bool {
        self.integer(name).map_or(default, |value| value != 0)
    }

    pub fn axis(&self, default: isize) -> isize {
        self.integer("axis").map_or(default, |axis| axis as isize)
    }

    /// A positive integer, which must be there if it has no default.
    pub fn count(&self, name: &'static str, default: Option<usize>) -> Result<usize> {
        match self.integer(name) {
            Some(value) => bounded(name, value, 1),
            None => default.ok_or_else(|| missing_attribute(name)),
        }
    }

    /// Integers that are not negative.
    pub fn counts(&self, name: &'static str) -> Result<Option<Vec<usize>>> {
        self.integers(name)
            .map(|list| list.iter().map(|&value| bounded(name, value, 0)).collect())
            .transpose()
    }

    pub fn float(&self, name: &'static str, default: f32) -> f64 {
        self.attribute(name, Kind::Float)
            .map_or(default, |attribute| attribute.float)
            .into()
    }

    pub fn floats(&self, name: &'static str) -> Option<&'a [f32]> {
        self.attribute(name, Kind::Floats)
            .map(|attribute| &attribute.floats[..])
    }

    pub fn text(&self, name: &'static str) -> Option<String> {
        self.attribute(name, Kind::Text)
            .map(|attribute| String::from_utf8_lossy(&attribute.text).into())
    }

    /// What a text attribute stands for. The first choice is the default.
    pub fn choice<T: Copy>(&self, name: &'static str, choices: &[(&str, T)]) -> Result<T> {
        let Some(text) = self.text(name) else {
            return Ok(choices[0].1);
        };
        let chosen = choices.iter().find(|(known, _)| *known == text);
        chosen.map_or_else(
            || refuse(format!("the {name} {text:?} is not supported")),
            |&(_, value)| Ok(value),
        )
    }

    /// An element type. Zero stands for none.
    pub fn dtype(&self, name: &'static str) -> Result<Option<DType>> {
        self.integer(name)
            .filter(|&code| code != 0)
            .map(dtype)
            .transpose()
    }

    pub fn graph(&self, name: &'static str) -> Result<&'a proto::Graph> {
        self.attribute(name, Kind::Graph)
            .and_then(|attribute| attribute.graph.as_deref())
            .ok_or_else(|| missing_attribute(name))
    }

    /// The outputs of one of the node's graphs.
    pub fn run(&self, name: &'static str, inputs: Vec<Value>) -> Result<Vec<Value>> {
        let graph = self.graph(name)?;
        if graph.inputs.len() != inputs.len() {
            return refuse(format!(
                "its {name} has {} inputs, but is given {}",
                graph.inputs.len(),
                inputs.len()
            ));
        }
        self.scope.graph(
            graph,
            graph.inputs.iter().map(|input| &input.name).zip(inputs),
        )
    }

    pub fn for_user(&self) -> Result<CustomNode> {
        let text = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).into_owned();
        let convert = |&(name, attribute): &(&str, &proto::Attribute)| {
            let value = match attribute.kind() {
                Kind::Integer => Attribute::Integers(vec![attribute.integer]),
                Kind::Integers => Attribute::Integers(attribute.integers.clone()),
                Kind::Float => Attribute::Floats(vec![attribute.float]),
                Kind::Floats => Attribute::Floats(attribute.floats.clone()),
                Kind::Text => Attribute::Texts(vec![text(&attribute.text)]),
                Kind::Texts => Attribute::Texts(attribute.texts.iter().map(text).collect()),
                _ => Attribute::Tensor(Value::constant(attribute.tensor.as_ref()?).tensor().ok()?),
            };
            Some((name.to_owned(), value))
        };
        Ok(CustomNode {
            inputs: (0..self.values.len())
                .map(|position| self.optional(position))
                .collect::<Result<_>>()?,
            attributes: self.attributes.iter().filter_map(convert).collect(),
            options: Vec::new(),
            outputs: self.outputs.len(),
        })
    }
}

/// An integer that must not be open. Beyond ±2⁶², which is as good as infinite, it saturates.
pub fn number(value: &Dim) -> Result<isize> {
    let limit = (isize::MAX / 2) as i128;
    match value.number() {
        Some(number) => Ok(number.clamp(-limit, limit) as isize),
        None => value
            .require_fixed("this operator")
            .map(|size| size as isize),
    }
}

pub fn missing_input(position: usize) -> Error {
    Error::Refused(format!("input {position} is missing"))
}

pub fn missing_attribute(name: &str) -> Error {
    Error::Refused(format!("the attribute {name} is missing"))
}

fn bounded(name: &str, value: i64, least: usize) -> Result<usize> {
    match usize::try_from(value) {
        Ok(count) if (least..=Window::LIMIT).contains(&count) => Ok(count),
        _ => refuse(format!(
            "the attribute {name} has the value {value}, which is not from {least} to {}",
            Window::LIMIT
        )),
    }
}
