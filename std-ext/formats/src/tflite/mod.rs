//! TensorFlow Lite models.
//!
//! `flatbuffer`, `schema` and `constants` read the file. `import` declares the function,
//! `context` walks a subgraph's nodes, and each file in `operators` turns one family of
//! them into tensors, with the integer arithmetic that is in `quantized`.

mod constants;
mod context;
mod flatbuffer;
mod flexbuffer;
mod import;
mod node;
mod operators;
mod quantized;
mod schema;
mod sparse;
mod tensor_info;
mod variables;

pub use import::import;
pub use operators::{OperatorSummary, supported_operators};

use tensorplan_graph::{Error, Result};

fn unusable(cause: impl Into<String>) -> Error {
    Error::Refused(cause.into())
}

fn require(condition: bool, otherwise: &str) -> Result<()> {
    condition.then_some(()).ok_or_else(|| unusable(otherwise))
}

/// What is wrong with the file, as met while a node is recorded.
impl From<crate::Fault> for Error {
    fn from(fault: crate::Fault) -> Self {
        match fault {
            crate::Fault::Graph(error) => error,
            fault => unusable(fault.to_string()),
        }
    }
}
