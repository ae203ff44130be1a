//! SIMD kernels on all cores of a host.
//!
//! [`Cpu`] is the target. `arch` has the few operations that differ between
//! instruction sets, the kernels are written once over those, and `team` shares each
//! step among threads.

mod arch;
mod finish;
mod gemm;
mod int8;
#[cfg(any(feature = "faer", feature = "ndarray"))]
pub mod interop;
mod loops;
mod math;
mod rows;
mod strips;
mod sweep;
mod target;
mod team;
mod winograd;
mod words;

pub use arch::InstructionSet;
pub use target::{Cpu, CpuBackend};
