//! The graph: what a function computes, with no word on how.
//!
//! Sizes are of type `D`: [`Dim`](crate::Dim) as traced, and `usize` once every
//! named dimension has been given a size.

mod check;
mod graph;
mod op;

pub use graph::{Graph, Node, TensorType, ValueId};
pub use op::{Op, View};
