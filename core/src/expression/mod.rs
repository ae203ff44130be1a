//! The one table of scalar operations, and short register programs over it.
//!
//! A fused map is an [`Expression`]. So are the stages that other kernels run before
//! and after their own work.

mod builder;
mod instruction;
mod op;
mod usage;

pub use builder::{Activation, ExpressionBuf, Value};
pub use instruction::{Action, Expression, Instruction, REGISTERS};
pub use op::ScalarOp;
pub use usage::{Family, Usage};
