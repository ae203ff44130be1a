//! Plans as source code for firmware.

mod rust;
mod rust_tables;

pub use rust::rust_module;
