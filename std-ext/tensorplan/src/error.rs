//! Everything that can go wrong on a host.

use tensorplan_core::{DType, ErrorKind};
use tensorplan_graph::Dim;
use tensorplan_graph::ir::TensorType;

/// The result of everything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error from any stage, from reading a file to running a plan.
#[derive(Debug, thiserror::Error, serde::Serialize)]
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
    Threads(#[serde(serialize_with = "tensorplan_graph::as_text")] std::io::Error),
    #[error("there is no device {name:?} in this build")]
    UnsupportedDevice { name: String },
    #[error("the device {device} has no kernels for {dtype}")]
    UnsupportedDTypeForDevice { dtype: DType, device: String },
    #[error("input {name:?} is on {got}, but the program is on {expected}; move it with `to`")]
    DeviceMismatch {
        name: String,
        expected: String,
        got: String,
    },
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

impl Error {
    /// The core's error behind this one, if there is one.
    pub fn kind(&self) -> Option<ErrorKind> {
        match *self {
            Self::Graph(ref error) => error.kind(),
            Self::Compile(ref error) => error.kind(),
            Self::Core(cause) | Self::Run { cause, .. } => Some(cause.kind),
            Self::UnsupportedDTypeForDevice { dtype, .. } => {
                Some(ErrorKind::UnsupportedDTypeForTarget { dtype })
            }
            _ => None,
        }
    }
}
