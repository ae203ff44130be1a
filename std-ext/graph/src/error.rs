//! What can go wrong while a graph is built.

use crate::Dim;

/// The result of everything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error in building or specialising a graph.
#[derive(Debug, thiserror::Error)]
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
    #[error("{operation} needs a fixed size, but {size} is open")]
    OpenDimension { operation: &'static str, size: Dim },
    #[error("the dimension `{name}` has no size")]
    UnboundDimension { name: String },
    #[error("the size {size} is negative or too large for these dimensions")]
    InvalidDimension { size: Dim },
    #[error("the name `{name}` is given to two inputs or two outputs")]
    DuplicateName { name: String },
    #[error("a result depends on an input of another function")]
    ForeignInput,
    #[error("{bytes} bytes of memory could not be allocated")]
    OutOfMemory { bytes: usize },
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
