//! Tensor programs that are checked, fused and memory-planned once, and then run.
//!
//! Tensors are evaluated when they are read, in as few kernels as can be:
//!
//! ```
//! let cpu = tensorplan::Device::cpu()?;
//! let x = cpu.tensor(&[1.0f32, 2.0, 3.0, 4.0], &[2, 2])?;
//! let y = x.matmul(&x)?.sub(10)?.relu()?;
//! assert_eq!(y.to_vec::<f32>()?, [0.0, 0.0, 5.0, 12.0]);
//! # Ok::<(), tensorplan::Error>(())
//! ```
//!
//! A model file is a program:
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

mod backend;
mod cache;
mod compiled;
mod device;
mod error;
mod memory;
mod outputs;
mod program;
mod segments;
mod session;

pub use compiled::CompiledProgram;
pub use device::Device;
pub use error::{Error, Result};
pub use outputs::Outputs;
pub use program::Program;
pub use session::{Session, StepEvent};
pub use tensorplan_compiler::{Error as CompileError, Interface, Options, Precision, report};
pub use tensorplan_core::descriptor::{Pooling, Reduction};
pub use tensorplan_core::{
    self as core, Bool, Complex, DType, Element, ErrorKind, F8E4M3, F8E5M2, Scalar, bf16, f16,
};
#[cfg(feature = "cpu")]
pub use tensorplan_cpu as cpu;
pub use tensorplan_formats::{self as formats, CustomNode, CustomOperators, npy, npz, safetensors};
pub use tensorplan_graph::ir::TensorType;
pub use tensorplan_graph::{
    self as graph, Array, AttentionOptions, Bindings, ConvOptions, Dim, Function, FunctionBuilder,
    Interpolation, Keep, PadMode, Placed, Port, Random, Reader, Tensor, Unique, shape,
};
