//! One file for each family of operators. Each lists its own, and `table` joins the lists.

mod activation;
mod arithmetic;
mod blocks;
mod comparison;
mod control;
mod conversion;
mod convolution;
mod dense;
mod detection;
mod functions;
mod indexing;
mod joining;
mod layer;
mod lstm;
mod normalization;
mod pool;
mod recurrent;
mod reduction;
mod resize;
mod shape;
mod slicing;
mod table;
mod transposed;

pub use table::{OperatorSummary, find, supported_operators};
