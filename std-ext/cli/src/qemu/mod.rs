//! Builds a model into real firmware, and boots it in QEMU.
//!
//! `harness/` in this crate is that firmware. `project` builds it, `board` boots it,
//! and `firmware` feeds it and reads what it reports.

mod board;
mod firmware;
mod project;

pub use crate::runner::TracedStep;
pub use firmware::{Firmware, Measures};
