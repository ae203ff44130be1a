//! The kernels for images with their channels last, and constant weights.

mod bands;
mod direct;
mod filters;
mod staging;
mod sweep;
mod units;
mod winograd;

pub use direct::Direct;
pub use sweep::Sweep;
pub use winograd::Winograd;
