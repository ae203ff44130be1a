//! One file for each family of operators, and the table that lists them all.

mod convolution;
mod elementwise;
mod pool;
mod shape;
mod table;

pub use table::{Importer, find, operator_names};
