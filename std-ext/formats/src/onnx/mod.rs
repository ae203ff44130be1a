//! ONNX models.
//!
//! `proto` has the file's messages and `weights` loads their tensors. `scope` walks a graph, and
//! hands each `Node` to one of the `operators`, which records it as tensors.

mod import;
mod node;
mod operators;
mod proto;
mod scope;
mod stream;
mod value;
mod weights;

pub(crate) use import::import;
pub use operators::operator_table;
