//! Why a graph cannot be compiled.

/// The result of compiling.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error in compiling.
#[derive(Debug, thiserror::Error, serde::Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error("{node}: {cause}")]
    InNode { node: String, cause: Box<Error> },
    #[error(transparent)]
    Core(#[from] tensorplan_core::Error),
    #[error(transparent)]
    Graph(#[from] tensorplan_graph::Error),
    /// `needed` counts the arena, the state and the stack; `live` is the part of the
    /// arena that is in use at the peak.
    #[error(
        "the model needs {needed} bytes of RAM, but the limit is {limit}; \
         the peak is at step {step}, {name}, where {live} bytes are live"
    )]
    OverRamLimit {
        needed: usize,
        limit: usize,
        step: usize,
        name: String,
        live: usize,
    },
    /// A pattern that is guaranteed to be one kernel, or a region marked as fused, is not.
    #[error("fusion failed for {pattern}: {node} is stored, because {reason}")]
    FusionFailed {
        pattern: String,
        node: String,
        reason: &'static str,
    },
    #[error("the device has not been given the kernel {name:?}")]
    MissingKernel { name: String },
    #[error("firmware cannot be generated: {0}")]
    NotFirmware(&'static str),
}

impl Error {
    /// The core's error behind this one, if there is one.
    pub fn kind(&self) -> Option<tensorplan_core::ErrorKind> {
        match self {
            Self::InNode { cause, .. } => cause.kind(),
            Self::Core(error) => Some(error.kind),
            Self::Graph(error) => error.kind(),
            _ => None,
        }
    }
}
