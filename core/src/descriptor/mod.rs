//! What an operation computes, as plain data that knows no hardware.
//!
//! A descriptor goes with a list of operand layouts, inputs first and outputs
//! last. [`Descriptor::check`] is the one place that says which lists are valid.
//! Nothing broadcasts by itself: pass broadcast views.

mod custom;
mod family;
mod indexing;
mod lines;
mod operands;
mod products;
mod quantized;
mod quantized_maps;
mod quantized_wide;
mod spatial;
mod window;

pub use custom::Custom;
pub use family::Descriptor;
pub use indexing::{Gather, Scatter, Sort};
pub use lines::{Axes, Normalization, Normalize, Reduce, Reduction, Scan};
pub use operands::{MAX_OPERANDS, OperandSet};
pub use products::{Attention, Gemm, GemmGroup, GroupedGemm, accumulator};
pub use quantized::{
    PoolKind, Quantized, QuantizedAdd, QuantizedConv, QuantizedPool, QuantizedSoftmax, Summand,
};
pub use quantized_maps::{
    Combination, QuantizedBinary, QuantizedCurve, QuantizedResize, QuantizedSum, Requantization,
};
pub use quantized_wide::{QuantizedWideConv, QuantizedWidePool, QuantizedWideSoftmax};
pub use spatial::{Conv, Pool, Pooling, Windows};
pub use window::Window;
