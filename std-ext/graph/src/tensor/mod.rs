//! The tensor and its operations, one file for each family.

mod attention;
mod control;
mod creation;
mod elementwise;
mod evaluation;
mod indexing;
mod joining;
mod kernel;
mod known;
mod matrices;
mod normalization;
mod operators;
mod quantized;
mod random;
mod reader;
mod record;
mod reductions;
mod sizes;
mod sorting;
mod spatial;
pub(crate) mod trace;
mod views;

pub use attention::AttentionOptions;
pub use joining::PadMode;
pub use operators::Operand;
pub use random::Random;
pub use reader::{Reader, RunSegment, Segment};
pub use record::Tensor;
pub use reductions::{AxisSet, Keep};
pub use sorting::Unique;
pub use spatial::{ConvOptions, Interpolation};
