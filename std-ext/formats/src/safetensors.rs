//! `.safetensors` files of named arrays.

use crate::files::{read_with, write_with};
use crate::{Fault, Result};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;
use tensorplan_core::DType;
use tensorplan_graph::Array;

/// The format's name for each dtype that it has.
const CODES: [(DType, Dtype); 16] = [
    (DType::Bool, Dtype::BOOL),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::F8E4M3, Dtype::F8_E4M3),
    (DType::F8E5M2, Dtype::F8_E5M2),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::Complex64, Dtype::C64),
];

/// Reads the arrays in a file.
pub fn load(path: impl AsRef<Path>) -> Result<BTreeMap<String, Array>> {
    read_with(path.as_ref(), decode)
}

/// Writes arrays to a file, whole or not at all.
pub fn save<'a>(
    path: impl AsRef<Path>,
    arrays: impl IntoIterator<Item = (&'a str, &'a Array)>,
) -> Result<()> {
    write_with(path.as_ref(), |file| encode(arrays, file))
}

/// Decodes a file's bytes.
pub fn decode(bytes: &[u8]) -> Result<BTreeMap<String, Array>, Fault> {
    if bytes.get(8) != Some(&b'{') {
        return Err(Fault::Foreign {
            expected: "a safetensors file",
        });
    }
    let entry = |(name, view): (&str, TensorView<'_>)| {
        let unknown = || {
            Fault::Unusable(format!(
                "array {name:?} has the dtype {}, which is not supported",
                view.dtype()
            ))
        };
        let &(dtype, _) = CODES
            .iter()
            .find(|(_, code)| *code == view.dtype())
            .ok_or_else(unknown)?;
        Ok((
            name.to_owned(),
            Array::from_bytes(dtype, view.shape(), view.data())?,
        ))
    };
    SafeTensors::deserialize(bytes)
        .map_err(|error| Fault::Damaged(error.to_string()))?
        .iter()
        .map(entry)
        .collect()
}

/// Writes a file's bytes.
pub fn encode<'a>(
    arrays: impl IntoIterator<Item = (&'a str, &'a Array)>,
    mut writer: impl Write,
) -> io::Result<()> {
    let mut views = BTreeMap::new();
    for (name, array) in arrays {
        let missing = || {
            io::Error::other(format!(
                "safetensors has no dtype {}; cast array {name:?} first",
                array.dtype()
            ))
        };
        let &(_, code) = CODES
            .iter()
            .find(|(dtype, _)| *dtype == array.dtype())
            .ok_or_else(missing)?;
        if views
            .insert(
                name,
                TensorView::new(code, array.shape().to_vec(), array.bytes())
                    .map_err(io::Error::other)?,
            )
            .is_some()
        {
            return Err(io::Error::other(format!("two arrays are named {name:?}")));
        }
    }
    writer.write_all(&safetensors::serialize(views, None).map_err(io::Error::other)?)
}
