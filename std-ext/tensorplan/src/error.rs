//! Everything that can go wrong on a host.

use tensorplan_graph::Dim;
use tensorplan_graph::ir::TensorType;

/// The result of everything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error from any stage, from reading a file to running a plan.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    File(#[from] tensorplan_formats::Error),
    #[error(transparent)]
    Decode(#[from] tensorplan_formats::Fault),
    #[error(transparent)]
    Graph(#[from] tensorplan_graph::Error),
    #[error(transparent)]
    Compile(#[from] tensorplan_compiler::Error),
    #[error(transparent)]
    Core(#[from] tensorplan_core::Error),
    /// The data that a step met is at fault.
    #[error("{node}: {cause}")]
    Run {
        node: String,
        cause: tensorplan_core::Error,
    },
    #[error("the device's threads could not be started: {0}")]
    Threads(std::io::Error),
    #[error("input {name:?} is missing")]
    MissingInput { name: String },
    #[error("input {name:?} is given twice")]
    RepeatedInput { name: String },
    #[error("there is no input {name:?}; the inputs are {known:?}")]
    UnknownInput { name: String, known: Vec<String> },
    #[error("there is no output {name:?}; the outputs are {known:?}")]
    MissingOutput { name: String, known: Vec<String> },
    #[error("input {name:?} must be {expected}, but is {got}")]
    InputMismatch {
        name: String,
        expected: TensorType<Dim>,
        got: TensorType,
    },
    #[error("the buffer for output {name:?} must be {expected}, but is {got}")]
    OutputMismatch {
        name: String,
        expected: TensorType,
        got: TensorType,
    },
}
