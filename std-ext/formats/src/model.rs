//! Opens a model in whichever format it is.

use crate::files::{decoding, naming};
use crate::{CustomOperators, Fault, Result, onnx, saved, tflite};
use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;
use tensorplan_graph::{Dim, Function};

/// Imports the model in a file.
pub fn load_model(path: impl AsRef<Path>) -> Result<Function<Dim>> {
    load_model_with(path, &CustomOperators::default())
}

/// Imports the model in a file, with operators of the user's own.
pub fn load_model_with(path: impl AsRef<Path>, custom: &CustomOperators) -> Result<Function<Dim>> {
    let (path, mut bytes) = (path.as_ref(), Vec::new());
    let mut file = File::open(path).map_err(naming(path))?;
    (&file)
        .take(8)
        .read_to_end(&mut bytes)
        .map_err(naming(path))?;
    // An ONNX file's weights are read straight into their arrays, unless it is a pipe.
    if is_onnx(&bytes) && path.is_file() {
        return onnx::import(file, Some(path), custom).map_err(decoding(path));
    }
    file.read_to_end(&mut bytes).map_err(naming(path))?;
    if path
        .extension()
        .is_some_and(|extension| extension == "onnx")
        && !is_onnx(&bytes)
    {
        let is_pointer = bytes.starts_with(b"version https://git-lfs");
        let expected = if is_pointer {
            "the model, but a pointer to it; run `git lfs pull`"
        } else {
            "an ONNX model"
        };
        return Err(decoding(path)(Fault::Foreign { expected }));
    }
    decode_model_with(&bytes, custom).map_err(decoding(path))
}

/// Imports a model from its bytes, which may have any alignment.
pub fn decode_model(bytes: &[u8]) -> Result<Function<Dim>, Fault> {
    decode_model_with(bytes, &CustomOperators::default())
}

/// Imports a model from its bytes, with operators of the user's own.
pub fn decode_model_with(bytes: &[u8], custom: &CustomOperators) -> Result<Function<Dim>, Fault> {
    if bytes.starts_with(saved::MAGIC) {
        saved::decode(bytes)
    } else if is_onnx(bytes) {
        onnx::import(Cursor::new(bytes), None, custom)
    } else {
        tflite::import(bytes, custom)
    }
}

/// ONNX has no signature, but every writer starts with the field for the format's version.
fn is_onnx(start: &[u8]) -> bool {
    start.first() == Some(&0x08) && start.get(4..8) != Some(b"TFL3")
}
