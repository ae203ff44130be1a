//! The checked way to run one descriptor on memory that the caller owns.

mod canonical;
mod kernels;
mod launch;
mod protocol;

pub use kernels::{KernelBackend, KernelPlan};
pub use protocol::Backend;
