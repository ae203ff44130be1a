//! What the tests share: model cases on disk, the devices, and naive implementations that
//! use nothing of the product's arithmetic.
#![allow(missing_docs)]

pub mod cases;
pub mod conformance;
pub mod control_program;
pub mod devices;
pub mod float_program;
pub mod functions;
pub mod int8_layers;
pub mod int8_reference;
#[cfg(doctest)]
mod manual;
pub mod protocol_check;
pub mod reference;
pub mod wide_network;

/// The rounds of a property test. `TENSORPLAN_TEST_EFFORT` multiplies them.
pub fn rounds(usual: u64) -> u64 {
    usual * std::env::var("TENSORPLAN_TEST_EFFORT").map_or(1, |effort| effort.parse().unwrap())
}
