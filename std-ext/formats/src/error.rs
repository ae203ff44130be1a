//! What can be wrong with a file.

use std::path::PathBuf;
use std::{fmt, io};

/// The result of reading or writing a file.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A file could not be read, written or understood.
#[derive(Debug, thiserror::Error, serde::Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    Io {
        path: PathBuf,
        #[serde(serialize_with = "tensorplan_graph::as_text")]
        cause: io::Error,
    },
    #[error("{}: {fault}", path.display())]
    Decode { path: PathBuf, fault: Fault },
}

/// What is wrong with a file's contents.
#[derive(Debug, thiserror::Error, serde::Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Fault {
    #[error("this is not {expected}")]
    Foreign { expected: &'static str },
    #[error("the file is truncated or damaged: {0}")]
    Damaged(String),
    /// Something that the format allows, or its own rules forbid, and that cannot be used.
    #[error("{0}")]
    Unusable(String),
    #[error("the model uses operators that are not supported:{}\ndocs/operators.md and docs/onnx.md list those that are, and docs/extending.md shows how to supply one", list(.0))]
    UnsupportedOperators(Vec<UnsupportedOperator>),
    #[error("{node}: {fault}")]
    InNode { node: String, fault: Box<Fault> },
    #[error(transparent)]
    Graph(#[from] tensorplan_graph::Error),
}

/// One kind of node that cannot be imported.
#[derive(Debug, serde::Serialize)]
pub struct UnsupportedOperator {
    /// The operator, with the dtype if only that is the trouble.
    pub operator: String,
    /// The indices of the nodes that use it.
    pub nodes: Vec<usize>,
}

impl fmt::Display for UnsupportedOperator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.nodes[..] {
            [first, _, ..] => write!(
                formatter,
                "{} ({} nodes, from node {first})",
                self.operator,
                self.nodes.len()
            ),
            [only] => write!(formatter, "{} (node {only})", self.operator),
            [] => formatter.write_str(&self.operator),
        }
    }
}

fn list(operators: &[UnsupportedOperator]) -> String {
    operators
        .iter()
        .map(|operator| format!("\n  {operator}"))
        .collect()
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl From<tensorplan_core::Error> for Fault {
    fn from(error: tensorplan_core::Error) -> Self {
        Self::Unusable(error.to_string())
    }
}
