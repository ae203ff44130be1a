//! What differs between instruction sets: a few operations on whole vectors.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod isa;
mod sets;

pub use isa::{Int8Isa, Isa, On, load, store};
pub use sets::InstructionSet;
