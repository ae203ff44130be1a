//! Register-tiled int8 kernels for microcontrollers.
//!
//! The kernels walk rows, borders and tails in Rust. The inner loops that they
//! call are assembly on cores with the DSP extension, and Rust elsewhere.

mod conv;
mod dense;
mod depthwise;
pub(super) mod loops;
mod output;
mod paired;
mod windows;

pub use conv::Conv;
pub use dense::Dense;
pub use depthwise::Depthwise;
pub(super) use output::clamp;
