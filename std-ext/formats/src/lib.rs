//! The files that users bring: models, and arrays.

mod custom;
mod error;
mod files;
mod model;
pub mod npy;
#[cfg(feature = "archives")]
pub mod npz;
pub mod onnx;
#[cfg(feature = "archives")]
pub mod safetensors;
pub mod saved;
pub mod tflite;

pub use custom::{Attribute, CustomNode, CustomOperator, CustomOperators};
pub use error::{Error, Fault, Result, UnsupportedOperator};
pub use files::write_all;
pub use model::{decode_model, decode_model_with, load_model, load_model_with};
