//! Int8 kernels. Each is generic over the instruction set, which its `accepts` has
//! checked before it can run.
#![allow(unsafe_code)]

mod add;
mod conv;
mod geometry;
mod packing;
mod pool;
mod requantize;
mod staging;
mod tile;

pub use add::Add;
pub use conv::{Conv, Depthwise};
pub use pool::Pool;
