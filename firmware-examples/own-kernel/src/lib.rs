//! The kernel is in a library, so that generated code can name it.
#![no_std]

pub mod winner;
