//! Tensors, and the graphs that they record. This crate knows no hardware.
//!
//! A [`Tensor`] records the operations that make it. A [`FunctionBuilder`] traces
//! those records into a [`Function`], whose [`Graph`](ir::Graph) is what the compiler
//! takes. An [`Array`] is plain data in host memory.

mod array;
mod bytes;
mod device;
mod dim;
mod display;
mod error;
mod function;
pub mod ir;
mod recipe;
mod tensor;

pub use array::{Array, WeakArray};
pub use bytes::AlignedBytes;
pub use device::{Evaluator, Placed};
pub use dim::{Bindings, Dim};
pub use error::{Error, Result, as_text};
pub use function::{Function, FunctionBuilder, Port};
pub use recipe::Recipe;
pub use tensor::{
    AttentionOptions, AxisSet, ConvOptions, Interpolation, Keep, Operand, PadMode, Random, Reader,
    RunSegment, Segment, Tensor, Unique,
};
pub use tensorplan_core::DType;
