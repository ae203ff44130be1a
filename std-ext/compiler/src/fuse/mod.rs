//! Passes that merge several nodes into one kernel.

mod residual;
mod uses;

pub use residual::residual_adds;
