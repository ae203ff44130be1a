//! The code that does the work.
//!
//! A [`Kernel`] is a plain-data header with a function that computes a range of
//! its output. A [`Target`] is a list of kernels in order of preference.
#![allow(unsafe_code)]

mod contract;

mod custom;
mod entry;
pub mod int8;
pub mod loops;
pub mod mcu;
mod target;
pub mod tile;

pub use contract::{Call, Kernel, Needs, Problem, Repacked, Room};

pub use custom::{Custom, CustomKernel, Operands};
pub use entry::{KernelEntry, RunFn, run};
pub use target::{Mcu, Portable, Selection, Target, Trimmed};
