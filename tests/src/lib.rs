//! What the tests share: model cases on disk, the devices, and int8 layers with a naive
//! implementation that uses nothing of the product's arithmetic.
#![allow(missing_docs)]

pub mod cases;
pub mod control_program;
pub mod devices;
pub mod int8_layers;
pub mod int8_reference;
pub mod wide_network;
