//! Nodes in execution order, and the values that flow between them.

use super::Op;
use crate::{Bindings, Dim, Result};
use serde::{Deserialize, Serialize};
use std::{fmt, ops, sync::Arc};
use tensorplan_core::DType;

/// A value of a graph: an input, or one output of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ValueId(pub usize);

/// The dtype and shape of a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct TensorType<D = usize> {
    pub dtype: DType,
    pub shape: Vec<D>,
}

/// One operation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Node<D = usize> {
    /// What it does.
    pub op: Op<D>,
    /// The values that it reads.
    pub inputs: Vec<ValueId>,
    /// The values that it defines.
    pub outputs: Vec<ValueId>,
    /// What its source calls it.
    pub name: Option<Arc<str>>,
    /// Whether it is an error for its output to be stored.
    pub must_fuse: bool,
}

/// A list of nodes, each of which reads only inputs and the outputs of earlier nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Graph<D = usize> {
    /// The type of each value, by [`ValueId`].
    pub types: Vec<TensorType<D>>,
    /// The values that the caller provides.
    pub inputs: Vec<ValueId>,
    /// The operations.
    pub nodes: Vec<Node<D>>,
    /// The values that the caller gets back.
    pub outputs: Vec<ValueId>,
}

impl<D> Node<D> {
    /// A node with one output, under this node's name.
    pub fn beside(&self, op: Op<D>, inputs: Vec<ValueId>, output: ValueId) -> Self {
        Self {
            op,
            inputs,
            outputs: vec![output],
            name: self.name.clone(),
            must_fuse: false,
        }
    }

    /// How errors and reports name the node at this index.
    pub fn label(&self, index: usize) -> String {
        self.name.as_deref().map_or_else(
            || format!("node {index} ({})", self.op.name()),
            str::to_owned,
        )
    }
}

impl TensorType {
    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }
}

impl<D> Graph<D> {
    pub(crate) fn empty() -> Self {
        Self {
            types: vec![],
            inputs: vec![],
            nodes: vec![],
            outputs: vec![],
        }
    }

    /// A new value, which a node or the list of inputs must then define.
    pub fn add_value(&mut self, tensor_type: TensorType<D>) -> ValueId {
        self.types.push(tensor_type);
        ValueId(self.types.len() - 1)
    }
}

impl<D> ops::Index<ValueId> for Graph<D> {
    type Output = TensorType<D>;

    fn index(&self, value: ValueId) -> &TensorType<D> {
        &self.types[value.0]
    }
}

impl Graph<Dim> {
    /// The graph for particular sizes of the named dimensions.
    pub fn specialize(&self, bindings: &Bindings) -> Result<Graph> {
        let node = |node: &Node<Dim>| {
            let Node {
                op,
                inputs,
                outputs,
                name,
                must_fuse,
            } = node;
            let op = op.specialize(bindings)?;
            Ok(Node {
                op,
                inputs: inputs.clone(),
                outputs: outputs.clone(),
                name: name.clone(),
                must_fuse: *must_fuse,
            })
        };
        Ok(Graph {
            types: self
                .types
                .iter()
                .map(|value| value.specialize(bindings))
                .collect::<Result<_>>()?,
            inputs: self.inputs.clone(),
            nodes: self.nodes.iter().map(node).collect::<Result<_>>()?,
            outputs: self.outputs.clone(),
        })
    }
}

impl TensorType<Dim> {
    /// The type for particular sizes of the named dimensions.
    pub fn specialize(&self, bindings: &Bindings) -> Result<TensorType> {
        let shape = self.shape.iter().map(|size| size.evaluate(bindings));
        Ok(TensorType {
            dtype: self.dtype,
            shape: shape.collect::<Result<_>>()?,
        })
    }
}

/// As in `i8[1, 49, 10]`.
impl<D: fmt::Debug> fmt::Display for TensorType<D> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{:?}", self.dtype, self.shape)
    }
}
