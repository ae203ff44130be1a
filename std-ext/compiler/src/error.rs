//! Why a graph cannot be compiled.

/// The result of compiling.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error in compiling.
#[derive(Debug, thiserror::Error)]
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
    #[error("firmware cannot be generated: {0}")]
    NotFirmware(&'static str),
}
