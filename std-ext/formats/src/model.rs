//! Opens a model in whichever format it is.

use crate::error::read_with;
use crate::{Fault, Result, tflite};
use std::path::Path;
use tensorplan_graph::{Dim, Function};

/// Imports the model in a file.
pub fn load_model(path: impl AsRef<Path>) -> Result<Function<Dim>> {
    read_with(path.as_ref(), decode_model)
}

/// Imports a model from its bytes, which may have any alignment.
pub fn decode_model(bytes: &[u8]) -> Result<Function<Dim>, Fault> {
    tflite::import(bytes)
}
