//! TensorFlow Lite models.
//!
//! `flatbuffer` and `schema` read the file, `import` walks its nodes, and each file
//! in `operators` turns one family of them into tensors.

mod flatbuffer;
mod import;
mod node;
mod operators;
mod schema;

pub use import::import;
pub use operators::operator_names;
