//! What differs between instruction sets: a few operations on whole vectors.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod isa;
#[cfg(target_arch = "aarch64")]
mod neon;
mod partial;
mod sets;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use isa::{INPUT_OFFSET, Int8Isa, Isa, On, load, load_row, prefetch_far, store};
pub use partial::Part;
pub use sets::InstructionSet;
