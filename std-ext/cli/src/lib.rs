//! The `tensorplan` command. It is a library too, so that tests can boot firmware.

mod arguments;
mod commands;

mod inputs;

pub mod qemu;
mod runner;

pub use arguments::Cli;
