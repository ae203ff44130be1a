//! TensorFlow Lite Micro's integer arithmetic, as composites of tensor operations.
//!
//! Intermediate values are `i64` unless stated, and the steps fuse into one map. Where the
//! input has 8 bits, the same composite makes a table instead.

mod affine;
mod curves;
pub mod fixed;
mod interpolated;
mod tables;

pub use affine::{Activation, Affine, round_half_away};
pub use curves::{Curve, hard_swish};
pub use interpolated::Interpolated;
pub use tables::{as_stored, flip_sign, table, tabulate};
