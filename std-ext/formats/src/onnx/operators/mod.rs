//! The operators, as composites of tensor operations. Each family's file has its own list.

mod activations;
mod convolution;
mod creation;
mod elementwise;
mod indexing;
mod normalization;
mod pooling;
mod prelude;
mod products;
mod quantization;
mod quantized_products;
mod reductions;
mod shapes;
mod slicing;
mod table;
mod windows;

pub use table::{find, operator_table};
