//! Operators that a user supplies, for any format.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use tensorplan_graph::{Error, Result, Tensor};

/// From a node to its outputs.
pub type CustomOperator = dyn Fn(&CustomNode) -> Result<Vec<Tensor>> + Send + Sync;

/// Operators by name. They take the place of built-in ones of the same name.
///
/// ```
/// let operators = tensorplan_formats::CustomOperators::default().with("my.domain.Cube", |node| {
///     let x = node.input(0)?;
///     Ok(vec![x.square()?.mul(x)?.mul(node.float("gain").unwrap_or(1.0))?])
/// });
/// assert!(operators.get("my.domain.Cube").is_some());
/// ```
#[derive(Clone, Default)]
pub struct CustomOperators(BTreeMap<String, Arc<CustomOperator>>);

impl CustomOperators {
    /// Adds an operator, under the name that the error for an unsupported operator gives it.
    #[must_use]
    pub fn with(
        mut self,
        name: &str,
        operator: impl Fn(&CustomNode) -> Result<Vec<Tensor>> + Send + Sync + 'static,
    ) -> Self {
        self.0.insert(name.to_owned(), Arc::new(operator));
        self
    }

    /// The operator of this name.
    pub fn get(&self, name: &str) -> Option<&CustomOperator> {
        self.0.get(name).map(|operator| &**operator)
    }
}

impl fmt::Debug for CustomOperators {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}

/// A node of a model, as a user's operator sees it.
#[derive(Clone, Debug, Default)]
pub struct CustomNode {
    /// Its inputs; `None` for one that is left out.
    pub inputs: Vec<Option<Tensor>>,
    /// An ONNX node's attributes.
    pub attributes: BTreeMap<String, Attribute>,
    /// A TFLite node's custom options, as the file has them.
    pub options: Vec<u8>,
    /// How many outputs it has.
    pub outputs: usize,
}

/// A constant parameter of a node. One number or text is a list of one.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Attribute {
    Integers(Vec<i64>),
    Floats(Vec<f32>),
    Texts(Vec<String>),
    Tensor(Tensor),
}

impl CustomNode {
    /// An input that must be there.
    pub fn input(&self, position: usize) -> Result<&Tensor> {
        let input = self.inputs.get(position).and_then(Option::as_ref);
        input.ok_or_else(|| Error::Refused(format!("input {position} is missing")))
    }

    /// The attribute of this name, if it is an integer.
    pub fn integer(&self, name: &str) -> Option<i64> {
        match self.attributes.get(name)? {
            Attribute::Integers(values) => values.first().copied(),
            _ => None,
        }
    }

    /// The attribute of this name, if it is a float.
    pub fn float(&self, name: &str) -> Option<f32> {
        match self.attributes.get(name)? {
            Attribute::Floats(values) => values.first().copied(),
            _ => None,
        }
    }
}
