//! From a graph to a plan.
//!
//! [`compile`] is the list of passes. `rewrite` simplifies and recognises patterns,
//! `fuse` divides nodes into kernels, `lower` chooses kernels and
//! packs their constants, `memory` places the buffers, and `assemble` writes the plan.
//! [`emit`] prints a plan for firmware.

mod assemble;
mod compile;
pub mod emit;
mod error;
mod extended;
mod fuse;
mod lower;
mod memory;
pub mod report;
mod rewrite;
mod schedule;
mod shared;
mod uses;

pub use compile::{Compiled, Interface, Options, Owned, compile, compile_sharing};
pub use error::{Error, Result};
pub use extended::Extended;
pub use rewrite::Precision;
pub use shared::SharedConstants;
