//! Compiles a model into Rust, from a firmware's `build.rs`.
//!
//! ```no_run
//! // build.rs
//! tensorplan_build::Model::new("kws.tflite").max_ram(16 * 1024).generate()?;
//! # Ok::<(), tensorplan_build::Error>(())
//! ```
//!
//! The firmware then includes it with `tensorplan_core::include_model!("kws")`.

mod error;
mod model;

pub use error::Error;
pub use model::{Model, compile_firmware};
pub use tensorplan_core::Chip;
pub use tensorplan_formats::{CustomNode, CustomOperators};
