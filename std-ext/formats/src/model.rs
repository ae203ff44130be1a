//! Opens a model in whichever format it is.

use crate::files::read_with;
use crate::{Fault, Result, saved, tflite};
use std::path::Path;
use tensorplan_graph::{Dim, Function};

/// Imports the model in a file.
pub fn load_model(path: impl AsRef<Path>) -> Result<Function<Dim>> {
    read_with(path.as_ref(), decode_model)
}

/// Imports a model from its bytes, which may have any alignment.
pub fn decode_model(bytes: &[u8]) -> Result<Function<Dim>, Fault> {
    if bytes.starts_with(saved::MAGIC) {
        saved::decode(bytes)
    } else {
        tflite::import(bytes)
    }
}
