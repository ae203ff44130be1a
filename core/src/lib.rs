//! The allocation-free core of tensorplan.
//!
//! - [`tensor`]: shapes, strided layouts, views and fixed-buffer tensors.
//! - [`descriptor`]: what an operation computes, as plain data.
//! - [`expression`]: the table of scalar operations, and short programs over it.
//! - [`backend`]: the checked way to run one descriptor on caller-owned memory.
//! - [`kernel`]: the code that does the work, and the targets that list it.
//! - [`plan`]: compiled programs, their validation and their executor.
//! - [`transfer`]: copies between devices and kinds of memory, checked.
//!
//! Firmware usually needs only [`include_model!`], with `tensorplan-build` in
//! its `build.rs`.
#![no_std]

pub mod backend;
mod chip;
pub mod descriptor;
mod dispatch;
mod dtype;
mod error;
pub mod expression;
pub mod fixed_point;
pub mod kernel;
mod number;
pub mod plan;
mod scalar;
pub mod tensor;
pub mod transfer;

pub use chip::Chip;
pub use dtype::{Bool, DType, Element};
pub use error::{Error, ErrorKind, Result};
pub use float8::{F8E4M3, F8E5M2};
pub use half::{bf16, f16};
pub use num_complex::Complex;
pub use scalar::Scalar;
