//! The inner loops of the [tile kernels](super::tile), written once.
//!
//! Each is plain Rust over chunks of [`Loops::LANES`] elements, which a backend has
//! compiled for its vector instructions. A backend overrides only what the compiler
//! cannot vectorise: elementary functions, transposes and the matrix tile.

mod chain;
mod contract;
mod copy;
mod elementwise;
mod images;
mod integer;
mod product;
mod real;
mod rows;

pub use chain::{Chain, Finish, Link, Step};
pub use contract::{Loops, MAX_LANES, Plain};
pub use copy::Block;
pub(super) use copy::{copy, copy_run};
pub(super) use elementwise::{Lane, NARROW, WIDEN, apply, blend, change_width};
pub use images::{Combination, ImageLoops, Slide, Squares, Sweep};
pub use product::{Offsets, Panel, Prefetch, Product, multiply};
pub(super) use real::Real;
pub(super) use rows::*;
pub use rows::{Normalizing, RowLoops, Rows};
