//! Tensor programs that are checked, fused and memory-planned once, and then run.
//!
//! ```
//! use tensorplan::{Device, Program, npy};
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
//! let program = Program::load("models/digits/model.tflite")?.compile(&Device::cpu()?)?;
//! let image = npy::load("models/digits/input_0.npy")?;
//! let outputs = program.session()?.run([("image", &image)])?;
//! let scores = outputs[0].as_slice::<i8>()?;
//! assert_eq!((0..10).max_by_key(|&digit| scores[digit]), Some(7));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cache;
mod compiled;
mod device;
mod error;
mod outputs;
mod program;
mod session;

pub use compiled::CompiledProgram;
pub use device::Device;
pub use error::{Error, Result};
pub use outputs::Outputs;
pub use program::Program;
pub use session::{Session, StepEvent};
pub use tensorplan_compiler::{Interface, Options, report};
pub use tensorplan_core::{self as core, Bool, DType, Element};
#[cfg(feature = "cpu")]
pub use tensorplan_cpu as cpu;
pub use tensorplan_formats::npy;
pub use tensorplan_graph::ir::TensorType;
pub use tensorplan_graph::{Array, Bindings, Dim, Function, FunctionBuilder, Port, Tensor};
