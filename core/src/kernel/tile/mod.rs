//! The kernels for every dtype, which work a tile at a time.
//!
//! A kernel's operands share an iteration `space`, which it cuts into rectangular tiles.
//! The `evaluator` runs an expression over one tile, an instruction at a time, with each
//! value in a small buffer that stays in cache. So dispatch is per tile, never per
//! element. A backend supplies only [`Loops`](super::loops::Loops).

mod attention;

mod blocked;
mod chains;
mod conv;

mod evaluator;

mod frame;
mod gemm;
mod grid;
mod image;
mod indexing;
mod lines;
mod linking;
mod list;
mod map;
mod normalize;
mod packing;
mod passes;
mod pool;
mod reduce;
mod sort;
mod space;

mod unfold;
mod walk;

pub use list::*;
pub use sort::Sort;
