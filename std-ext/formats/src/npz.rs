//! NumPy's `.npz` archives of named arrays.

use crate::files::{read_with, write_with};
use crate::{Fault, Result, npy};
use std::collections::BTreeMap;
use std::io::{self, Cursor, Read, Seek, Write};
use std::path::Path;
use tensorplan_graph::Array;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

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

/// Decodes an archive, compressed or not.
pub fn decode(bytes: &[u8]) -> Result<BTreeMap<String, Array>, Fault> {
    if !bytes.starts_with(b"PK") {
        return Err(Fault::Foreign {
            expected: "a NumPy .npz file",
        });
    }
    let damaged = |error: &dyn std::error::Error| Fault::Damaged(error.to_string());
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(|error| damaged(&error))?;
    let indices = 0..archive.len();
    let entry = |index| {
        let (mut file, mut contents) = (
            archive.by_index(index).map_err(|error| damaged(&error))?,
            Vec::new(),
        );
        file.read_to_end(&mut contents)
            .map_err(|error| damaged(&error))?;
        let name = String::from_utf8_lossy(file.name_raw());
        let name = name.strip_suffix(".npy").unwrap_or(&name).to_owned();
        let array = npy::decode(&contents).map_err(|fault| Fault::InNode {
            node: format!("array {name:?}"),
            fault: fault.into(),
        })?;
        Ok((name, array))
    };
    indices.map(entry).collect()
}

/// Writes an archive without compression, as `numpy.savez` does.
pub fn encode<'a>(
    arrays: impl IntoIterator<Item = (&'a str, &'a Array)>,
    writer: impl Write + Seek,
) -> io::Result<()> {
    let mut archive = ZipWriter::new(writer);
    for (name, array) in arrays {
        archive.start_file(
            format!("{name}.npy"),
            SimpleFileOptions::default()
                .compression_method(CompressionMethod::Stored)
                .large_file(true),
        )?;
        npy::encode(array, &mut archive)?;
    }
    archive.finish()?.flush()
}
