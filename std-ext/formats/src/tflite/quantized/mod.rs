//! TensorFlow Lite Micro's integer arithmetic.
//!
//! The common operators have kernels in the core, whose constants are worked out here. The
//! rest are composites on `i64`, which fuse into one map. A function of one 8-bit tensor is
//! a table, whichever way it is written.

mod affine;
mod curves;
pub mod fixed;

mod pairs;
mod tables;

pub use affine::{Activation, Affine, round_half_away};
pub use curves::{Curve, hard_swish};

pub use pairs::{Numbers, common_scale, tabulate_pair};
pub use tables::{as_stored, flip_sign, table, tabulate};
