//! What can go wrong while a graph is built.

use crate::Dim;
use tensorplan_core::transfer::TransferError;
use tensorplan_core::{DType, ErrorKind};

/// The result of everything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error in building, specialising or evaluating a graph.
#[derive(Debug, thiserror::Error, serde::Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    /// An operation's operands break one of the core's rules.
    #[error("{operation}: {cause}")]
    Invalid {
        operation: &'static str,
        cause: tensorplan_core::Error,
    },
    #[error("{operation}: expected shape {expected:?}, got {got:?}")]
    ShapeMismatch {
        operation: &'static str,
        expected: Vec<Dim>,
        got: Vec<Dim>,
    },
    #[error("{operation}: shapes {left:?} and {right:?} do not go together")]
    IncompatibleShapes {
        operation: &'static str,
        left: Vec<Dim>,
        right: Vec<Dim>,
    },
    #[error("{operation}: the operands are {left} and {right}; cast one of them")]
    DTypeConflict {
        operation: &'static str,
        left: DType,
        right: DType,
    },
    #[error("{operation}: the operands are on {left} and on {right}; move one of them with `to`")]
    DeviceConflict {
        operation: &'static str,
        left: String,
        right: String,
    },
    #[error("the tensor is on no device; put it on one with `to`")]
    NoDevice,
    #[error("the tensor depends on a program's inputs, so it has no value yet")]
    NoValue,
    #[error("a shape here depends on the inputs' data, so the program can only be run on a host")]
    NeedsData,
    /// An operator's own rules are broken, or it is asked for what it cannot do.
    #[error("{0}")]
    Refused(String),
    #[error("{node}: {cause}")]
    InNode { node: String, cause: Box<Error> },
    #[error(transparent)]
    Transfer(#[from] TransferError<Vec<usize>>),
    /// The device could not compile or run the tensor's history. `kind` is the core's
    /// error behind it, if there is one.
    #[error("{cause}")]
    Evaluation {
        #[serde(serialize_with = "as_text")]
        cause: Box<dyn std::error::Error + Send + Sync>,
        kind: Option<ErrorKind>,
    },
    #[error("the graph is malformed: {0}")]
    Malformed(String),
    #[error("{operation} needs a fixed size, but {size} is open")]
    OpenDimension { operation: &'static str, size: Dim },
    #[error("the dimension `{name}` has no size")]
    UnboundDimension { name: String },
    #[error("the size {size} is negative or too large for these dimensions")]
    InvalidDimension { size: Dim },
    #[error("the name `{name}` is given to two inputs, two outputs or two dimensions")]
    DuplicateName { name: String },
    #[error("a result depends on an input of another function")]
    ForeignInput,
    #[error("{bytes} bytes of memory could not be allocated")]
    OutOfMemory { bytes: usize },
}

impl Error {
    /// The core's error behind this one, if there is one.
    pub fn kind(&self) -> Option<ErrorKind> {
        match self {
            Self::Invalid { cause, .. } => Some(cause.kind),
            Self::Evaluation { kind, .. } => *kind,
            Self::InNode { cause, .. } => cause.kind(),
            _ => None,
        }
    }

    /// Whether tracing asked for a value that only a run can give.
    pub fn needs_data(&self) -> bool {
        matches!(self.innermost(), Self::NeedsData)
    }

    /// Whether shapes are at fault, which may go together once their open sizes are known.
    pub fn concerns_shapes(&self) -> bool {
        matches!(
            self.innermost(),
            Self::ShapeMismatch { .. }
                | Self::IncompatibleShapes { .. }
                | Self::OpenDimension { .. }
        )
    }

    fn innermost(&self) -> &Self {
        match self {
            Self::InNode { cause, .. } => cause.innermost(),
            _ => self,
        }
    }
}

/// Serialises another library's error as its message.
pub fn as_text<S: serde::Serializer>(
    error: &impl std::fmt::Display,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_str(error)
}

/// Names the operation that a core error arose in.
pub(crate) trait During<T> {
    fn during(self, operation: &'static str) -> Result<T>;
}

impl<T> During<T> for tensorplan_core::Result<T> {
    fn during(self, operation: &'static str) -> Result<T> {
        self.map_err(|cause| Error::Invalid { operation, cause })
    }
}
