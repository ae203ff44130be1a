//! The inner loops of the [tile kernels](super::tile), written once.
//!
//! Each is plain Rust over chunks of [`Loops::LANES`] elements, which a backend has
//! compiled for its vector instructions. A backend overrides only what the compiler
//! cannot vectorise: elementary functions, transposes and the matrix tile.

mod contract;
mod copy;
mod elementwise;
mod integer;
mod product;
mod real;
mod rows;

pub use contract::{Loops, MAX_LANES, Plain, Stream};
pub use copy::Block;
pub(super) use copy::copy;
pub(super) use elementwise::{Lane, apply, blend, narrow, widen};
pub use product::{Panel, Product, multiply};
pub(super) use real::Real;
pub(super) use rows::*;
