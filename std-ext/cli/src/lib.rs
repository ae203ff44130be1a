//! The `tensorplan` command. It is a library too, so that tests can boot firmware.

mod arguments;
mod commands;
mod files;
mod inputs;
mod numbers;
pub mod qemu;
mod runner;

pub use arguments::Cli;
