//! The core's one error type.

use crate::DType;
use core::fmt;
// `thiserror-no-std` names `std::error::Error` whenever any crate of a build
// turns its `std` feature on. With this alias that impl is valid here too.
#[allow(unused_imports)]
use core as std;

/// The result of everything in the core that can fail.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// What went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror_no_std::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ErrorKind {
    /// The request makes sense, but nothing here can carry it out.
    #[error("unsupported: {0}")]
    Unsupported(&'static str),
    /// The request contradicts itself.
    #[error("{0}")]
    InvalidProblem(&'static str),
    /// A layout addresses memory that cannot exist, or cannot be written through.
    #[error("invalid layout: {0}")]
    InvalidLayout(&'static str),
    /// A plan breaks a rule that its executor relies on.
    #[error("invalid plan: {0}")]
    InvalidPlan(&'static str),
    #[error("a buffer is not aligned to the {needed} bytes that it needs")]
    MisalignedOperand { needed: usize },
    /// Sizes are in bytes.
    #[error("the workspace has {got} bytes, but {needed} are needed")]
    WorkspaceTooSmall { needed: usize, got: usize },
    /// Sizes are in elements for tensors, and in bytes for a plan's regions.
    #[error("a buffer has length {got}, but {needed} is needed")]
    BufferTooSmall { needed: usize, got: usize },
    #[error("expected dtype {expected}, got {got}")]
    DTypeMismatch { expected: DType, got: DType },
    /// The operation has no meaning for the dtype.
    #[error("{operation} is not defined for {dtype}")]
    UnsupportedDType {
        dtype: DType,
        operation: &'static str,
    },
    /// The operation has a meaning, but this target was built without the dtype.
    #[error("this target has no kernels for {dtype}")]
    UnsupportedDTypeForTarget { dtype: DType },
    #[error("{what}: expected {expected}, got {got}")]
    SizeMismatch {
        what: &'static str,
        expected: usize,
        got: usize,
    },
    #[error("axis {axis} is out of range for rank {rank}")]
    InvalidAxis { axis: isize, rank: usize },
    #[error("rank {rank} is over the limit of {limit}")]
    RankTooLarge { rank: usize, limit: usize },
    #[error("index {index} is out of bounds for an axis of size {size}")]
    IndexOutOfBounds { index: i64, size: usize },
    #[error("an integer was divided by zero")]
    DivisionByZero,
    #[error("a loop did not end within its bound of {bound} iterations")]
    LoopBoundExceeded { bound: u32 },
}

/// An [`ErrorKind`], and the step of a plan that it arose in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Error {
    /// What went wrong.
    pub kind: ErrorKind,
    /// The index of the step, when a plan was being checked or run.
    pub step: Option<u32>,
}

const _: () = assert!(size_of::<Error>() <= 64);

impl Error {
    /// The same error, attributed to a step.
    pub const fn at_step(self, step: usize) -> Self {
        Self {
            kind: self.kind,
            step: Some(step as u32),
        }
    }
}

impl ErrorKind {
    /// Fails with this error unless `condition` holds.
    pub fn unless(self, condition: bool) -> Result<()> {
        if condition { Ok(()) } else { Err(self.into()) }
    }

    /// Fails with [`Self::SizeMismatch`] unless the two sizes are equal.
    pub fn expect_size(what: &'static str, expected: usize, got: usize) -> Result<()> {
        Self::SizeMismatch {
            what,
            expected,
            got,
        }
        .unless(expected == got)
    }

    /// Fails with [`Self::DTypeMismatch`] unless the two dtypes are equal.
    pub fn expect_dtype(expected: DType, got: DType) -> Result<()> {
        Self::DTypeMismatch { expected, got }.unless(expected == got)
    }
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self { kind, step: None }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(step) = self.step {
            write!(formatter, "step {step}: ")?;
        }
        self.kind.fmt(formatter)
    }
}

impl core::error::Error for Error {}
