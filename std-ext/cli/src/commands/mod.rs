//! One file for each subcommand.

mod bench;
mod compile;
mod inspect;
mod run;
mod text;
mod verify;

pub use bench::Bench;
pub use compile::Compile;
pub use inspect::Inspect;
pub use run::Run;
pub use verify::Verify;
