//! Reads files, and writes them whole or not at all. Every error names its file.

use crate::{Error, Fault, Result};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

pub(crate) fn decoding(path: &Path) -> impl FnOnce(Fault) -> Error {
    |fault| Error::Decode {
        path: path.into(),
        fault,
    }
}

pub(crate) fn naming(path: &Path) -> impl FnOnce(io::Error) -> Error {
    |cause| Error::Io {
        path: path.into(),
        cause,
    }
}

pub(crate) fn read_with<T>(
    path: &Path,
    decode: impl FnOnce(&[u8]) -> Result<T, Fault>,
) -> Result<T> {
    decode(&fs::read(path).map_err(naming(path))?).map_err(decoding(path))
}

pub(crate) fn write_with(
    path: &Path,
    encode: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    stage(path, encode)
        .and_then(|file| Ok(file.persist(path)?))
        .map(drop)
        .map_err(naming(path))
}

/// Writes every file beside its destination first, and only then moves them into place.
pub fn write_all(files: &[(PathBuf, Vec<u8>)]) -> Result<()> {
    let staged = files
        .iter()
        .map(|(path, bytes)| stage(path, |file| file.write_all(bytes)).map_err(naming(path)));
    for (file, (path, _)) in staged.collect::<Result<Vec<_>>>()?.into_iter().zip(files) {
        file.persist(path)
            .map_err(io::Error::from)
            .map_err(naming(path))?;
    }
    Ok(())
}

fn stage(
    path: &Path,
    encode: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<NamedTempFile> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    let folder = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    // `create_new` gives the usual permissions, where a temporary file's are private.
    let file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    let mut writer = BufWriter::new(file.as_file());
    encode(&mut writer)?;
    writer.into_inner()?;
    Ok(file)
}
