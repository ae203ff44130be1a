//! The operators, as composites of tensor operations. Each family's file has its own list.

mod activations;
mod attention;
mod bits;
mod control;
mod convolution;
mod creation;
mod einsum;
mod elementwise;
mod heads;
mod indexing;
mod losses;
mod microsoft_attention;
mod microsoft_fused;
mod microsoft_quantized;
mod ngrams;
mod normalization;
mod pooling;
mod prelude;
mod products;
mod quantization;
mod quantized_products;
mod recurrent;
mod reductions;
mod regions;
mod resampling;
mod resize;
mod sampling;
mod selection;
mod sequences;
mod shapes;
mod signal;
mod slicing;
mod table;
mod windows;

pub use table::{find, operator_table};
