//! Why a model could not be built.

use std::path::PathBuf;
use std::{fmt, io};

/// An error in a build script. It prints as its message when `main` returns it.
#[derive(thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    File(#[from] tensorplan_formats::Error),
    #[error("{model}: {cause}")]
    Compile {
        model: String,
        cause: tensorplan_compiler::Error,
    },
    #[error("{}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("the variable {0} is not set; call this from a build script")]
    NotInBuildScript(&'static str),
}

impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
