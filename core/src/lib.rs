//! The allocation-free core of tensorplan.
//!
//! - [`tensor`]: shapes, strided layouts, views and fixed-buffer tensors.
//! - [`descriptor`]: what an operation computes, as plain data.
//! - [`backend`]: the checked way to run one descriptor on caller-owned memory.
//! - [`kernel`]: the code that does the work, and the targets that list it.
//! - [`plan`]: compiled programs, their validation and their executor.
//!
//! Firmware usually needs only [`include_model!`], with `tensorplan-build` in
//! its `build.rs`.
#![no_std]

pub mod backend;
mod chip;
pub mod descriptor;
mod dtype;
mod error;
pub mod fixed_point;
pub mod kernel;
pub mod plan;
pub mod tensor;

pub use chip::Chip;
pub use dtype::{Bool, DType, Element};
pub use error::{Error, ErrorKind, Result};
