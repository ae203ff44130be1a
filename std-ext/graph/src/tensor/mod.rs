//! The tensor and its operations, one file for each family.

mod control;
mod quantized;
mod record;
pub(crate) mod trace;
mod views;

pub use record::Tensor;
