//! Int8 kernels. Each is generic over the instruction set, which its `accepts` has
//! checked before it can run.
#![allow(unsafe_code)]

mod add;
mod addition;
mod channel;
mod conv;
mod dense;
mod geometry;
mod inlined;
mod lookup;
mod packing;
mod pool;
mod requantize;
mod runs;

mod scalars;
mod staging;
mod tile;
mod unroll;
mod wide;

pub use add::Add;
pub use conv::{Conv, Depthwise};
pub use dense::Dense;
pub use inlined::{Binary, Resize, Sum, WidePool};
pub use lookup::Lookup;
pub use pool::Pool;
pub use wide::WideConv;
