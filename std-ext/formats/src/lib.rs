//! The files that users bring: models, and arrays.

mod error;
mod model;
pub mod npy;
pub mod tflite;

pub use error::{Error, Fault, Result, UnsupportedOperator};
pub use model::{decode_model, load_model};
