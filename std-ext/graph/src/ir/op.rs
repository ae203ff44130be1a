//! The kinds of node. Saved programs name the variants and their fields.

use super::Graph;
use crate::{Array, Bindings, Dim, Result};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use tensorplan_core::Scalar;
use tensorplan_core::descriptor::{Axes, Normalization, Pooling, Quantized, Reduction, Windows};
use tensorplan_core::expression::ScalarOp;

/// What a node does. The types of its outputs are part of the graph. Nothing broadcasts
/// but [`View::Broadcast`], and the core's descriptors define the rest.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Op<D = usize> {
    /// Data that is fixed when the graph is compiled.
    Constant(Array),
    /// One value everywhere.
    Fill(Scalar),
    /// A size, as an `i64` everywhere.
    Size(D),
    /// The `i64` vector 0, 1, 2, and so on.
    Iota,
    /// The same elements, seen another way.
    View(View<D>),
    Map(ScalarOp),
    /// The reduced axes stay, with size one.
    Reduce {
        reduction: Reduction,
        axes: Axes,
        in_order: bool,
    },
    Scan {
        reduction: Reduction,
        axis: usize,
    },
    Normalize {
        normalization: Normalization,
        axes: Axes,
        epsilon: Scalar,
    },
    MatMul,
    /// The inputs are the queries, the keys, the values, and perhaps a mask.
    Attention {
        scale: Scalar,
        is_causal: bool,
        blind_gives_nan: bool,
        #[serde(default)]
        clears_nan: bool,
    },
    Conv(Windows),
    Pool {
        pooling: Pooling,
        windows: Windows,
    },
    Gather {
        axis: usize,
    },
    Scatter {
        axis: usize,
        combine: Option<Reduction>,
    },
    Sort {
        descending: bool,
    },
    /// Lays each input into the output with its first element at a corner. Together they
    /// cover it once. Concatenation and padding are made of this.
    Paste {
        corners: Vec<Vec<D>>,
    },
    /// One of TensorFlow Lite's integer operators.
    Quantized(Quantized),
    /// A call of a user's own kernel.
    Custom {
        name: Arc<str>,
        parameters: Vec<u8>,
    },
    /// Runs one of two graphs. The inputs are a boolean scalar, the inputs of
    /// `then`, and the inputs of `otherwise`.
    If {
        then: Arc<Graph<D>>,
        otherwise: Arc<Graph<D>>,
    },
    /// Replaces the carried values by the outputs of `body` while `condition` gives
    /// true, and fails if that takes more than `bound` iterations. Both graphs take
    /// the carried values first. The node's inputs are their initial values, the other
    /// inputs of `condition`, and the other inputs of `body`.
    While {
        condition: Arc<Graph<D>>,
        body: Arc<Graph<D>>,
        bound: u32,
    },
}

/// A change of layout. The shape that it leads to is the node's output's.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
            Self::Constant(_) | Self::Fill(_) | Self::Size(_) => "constant",
            Self::Iota => "iota",
            Self::View(View::Reshape) => "reshape",
            Self::View(View::Broadcast) => "broadcast",
            Self::View(View::Permute(_)) => "permute",
            Self::View(View::Slice { .. }) => "slice",
            Self::Map(op) => op.name(),
            Self::Reduce { reduction, .. } => reduction.name(),
            Self::Scan { .. } => "scan",
            Self::Normalize { normalization, .. } => normalization.name(),
            Self::MatMul => "matmul",
            Self::Attention { .. } => "attention",
            Self::Conv(_) => "convolution",
            Self::Pool { .. } => "pool",
            Self::Gather { .. } => "gather",
            Self::Scatter { .. } => "scatter",
            Self::Sort { .. } => "sort",
            Self::Paste { .. } => "paste",
            Self::Quantized(quantized) => quantized.name(),
            Self::Custom { .. } => "kernel",
            Self::If { .. } => "if",
            Self::While { .. } => "while",
        }
    }

    /// The two graphs inside a branch or a loop.
    pub fn graphs(&self) -> Option<[&Graph<D>; 2]> {
        match self {
            Self::If {
                then: first,
                otherwise: second,
            }
            | Self::While {
                condition: first,
                body: second,
                ..
            } => Some([first, second]),
            _ => None,
        }
    }
}

impl Op {
    /// The same operation, with `pass` applied to each graph inside it.
    pub fn map_graphs(self, mut pass: impl FnMut(Graph) -> Graph) -> Self {
        let mut pass = |graph| pass(Arc::unwrap_or_clone(graph)).into();
        match self {
            Self::If { then, otherwise } => Self::If {
                then: pass(then),
                otherwise: pass(otherwise),
            },
            Self::While {
                condition,
                body,
                bound,
            } => Self::While {
                condition: pass(condition),
                body: pass(body),
                bound,
            },
            _ => self,
        }
    }
}

impl Op<Dim> {
    pub(super) fn specialize(&self, bindings: &Bindings) -> Result<Op> {
        let graph = |graph: &Graph<Dim>| graph.specialize(bindings).map(Arc::new);
        let sizes = |sizes: &Vec<Dim>| sizes.iter().map(|size| size.evaluate(bindings)).collect();
        Ok(match *self {
            Self::Constant(ref array) => Op::Constant(array.clone()),
            Self::Fill(value) => Op::Fill(value),
            Self::Size(ref size) => Op::Size(size.evaluate(bindings)?),
            Self::Iota => Op::Iota,
            Self::View(ref view) => Op::View(match *view {
                View::Reshape => View::Reshape,
                View::Broadcast => View::Broadcast,
                View::Permute(ref order) => View::Permute(order.clone()),
                View::Slice {
                    axis,
                    ref start,
                    step,
                } => View::Slice {
                    axis,
                    start: start.evaluate(bindings)?,
                    step,
                },
            }),
            Self::Map(op) => Op::Map(op),
            Self::Reduce {
                reduction,
                axes,
                in_order,
            } => Op::Reduce {
                reduction,
                axes,
                in_order,
            },
            Self::Scan { reduction, axis } => Op::Scan { reduction, axis },
            Self::Normalize {
                normalization,
                axes,
                epsilon,
            } => Op::Normalize {
                normalization,
                axes,
                epsilon,
            },
            Self::MatMul => Op::MatMul,
            Self::Attention {
                scale,
                is_causal,
                blind_gives_nan,
                clears_nan,
            } => Op::Attention {
                scale,
                is_causal,
                blind_gives_nan,
                clears_nan,
            },
            Self::Conv(windows) => Op::Conv(windows),
            Self::Pool { pooling, windows } => Op::Pool { pooling, windows },
            Self::Gather { axis } => Op::Gather { axis },
            Self::Scatter { axis, combine } => Op::Scatter { axis, combine },
            Self::Sort { descending } => Op::Sort { descending },
            Self::Paste { ref corners } => Op::Paste {
                corners: corners.iter().map(sizes).collect::<Result<_>>()?,
            },
            Self::Quantized(quantized) => Op::Quantized(quantized),
            Self::Custom {
                ref name,
                ref parameters,
            } => Op::Custom {
                name: name.clone(),
                parameters: parameters.clone(),
            },
            Self::If {
                ref then,
                ref otherwise,
            } => Op::If {
                then: graph(then)?,
                otherwise: graph(otherwise)?,
            },
            Self::While {
                ref condition,
                ref body,
                bound,
            } => Op::While {
                condition: graph(condition)?,
                body: graph(body)?,
                bound,
            },
        })
    }
}
