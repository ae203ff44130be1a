//! What an operation computes, as plain data that knows no hardware.
//!
//! A descriptor goes with a list of operand layouts, inputs first and outputs
//! last. [`Descriptor::check`] is the one place that says which lists are valid.

mod family;
mod quantized;
mod window;

pub use family::{Descriptor, MAX_OPERANDS, OperandSet};
pub use quantized::{
    PoolKind, QuantizedAdd, QuantizedConv, QuantizedPool, QuantizedSoftmax, Summand,
};
pub use window::Window;
