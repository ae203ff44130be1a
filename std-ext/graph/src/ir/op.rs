//! The kinds of node.

use super::Graph;
use crate::{Array, Bindings, Dim, Result};
use std::sync::Arc;
use tensorplan_core::descriptor::Descriptor;

/// What a node does. The types of its outputs are part of the graph.
#[derive(Clone, Debug)]
pub enum Op<D = usize> {
    /// Data that is fixed when the graph is compiled.
    Constant(Array),
    /// The same elements, seen another way.
    View(View<D>),
    /// One of TensorFlow Lite's integer operators. Its descriptor is its tag.
    Quantized(Descriptor),
    /// Runs one of two graphs. The inputs are a boolean scalar, the inputs of
    /// `then`, and the inputs of `otherwise`.
    #[allow(missing_docs)]
    If {
        then: Arc<Graph<D>>,
        otherwise: Arc<Graph<D>>,
    },
    /// Replaces the carried values by the outputs of `body` while `condition` gives
    /// true, and fails if that takes more than `bound` iterations. Both graphs take
    /// the carried values first. The node's inputs are their initial values, the other
    /// inputs of `condition`, and the other inputs of `body`.
    #[allow(missing_docs)]
    While {
        condition: Arc<Graph<D>>,
        body: Arc<Graph<D>>,
        bound: u32,
    },
}

/// A change of layout. The shape that it leads to is the node's output's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum View<D = usize> {
    /// Keeps the row-major order.
    Reshape,
    /// Repeats axes of size one, and adds leading axes.
    Broadcast,
    /// Axis `i` of the output is axis `order[i]` of the input.
    Permute(Vec<usize>),
    /// Keeps indices `start`, `start + step`, and so on, of one axis.
    #[allow(missing_docs)]
    Slice { axis: usize, start: D, step: isize },
}

impl<D> Op<D> {
    /// The name of the operation, for messages and reports.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Constant(_) => "constant",
            Self::View(View::Reshape) => "reshape",
            Self::View(View::Broadcast) => "broadcast",
            Self::View(View::Permute(_)) => "permute",
            Self::View(View::Slice { .. }) => "slice",
            Self::Quantized(descriptor) => descriptor.name(),
            Self::If { .. } => "if",
            Self::While { .. } => "while",
        }
    }
}

impl Op {
    /// The same operation, with `pass` applied to each graph inside it.
    pub fn map_graphs(&self, mut pass: impl FnMut(&Graph) -> Graph) -> Self {
        match self {
            Self::If { then, otherwise } => Self::If {
                then: pass(then).into(),
                otherwise: pass(otherwise).into(),
            },
            Self::While {
                condition,
                body,
                bound,
            } => Self::While {
                condition: pass(condition).into(),
                body: pass(body).into(),
                bound: *bound,
            },
            _ => self.clone(),
        }
    }
}

impl Op<Dim> {
    pub(super) fn specialize(&self, bindings: &Bindings) -> Result<Op> {
        let graph = |graph: &Graph<Dim>| graph.specialize(bindings).map(Arc::new);
        Ok(match self {
            Self::Constant(array) => Op::Constant(array.clone()),
            Self::View(view) => Op::View(match view {
                View::Reshape => View::Reshape,
                View::Broadcast => View::Broadcast,
                View::Permute(order) => View::Permute(order.clone()),
                &View::Slice {
                    axis,
                    ref start,
                    step,
                } => View::Slice {
                    axis,
                    start: start.evaluate(bindings)?,
                    step,
                },
            }),
            Self::Quantized(descriptor) => Op::Quantized(*descriptor),
            Self::If { then, otherwise } => Op::If {
                then: graph(then)?,
                otherwise: graph(otherwise)?,
            },
            Self::While {
                condition,
                body,
                bound,
            } => Op::While {
                condition: graph(condition)?,
                body: graph(body)?,
                bound: *bound,
            },
        })
    }
}
