//! Writes results whole, or not at all.

use anyhow::{Context, Result};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// Writes every file beside its destination first, and only then moves them into place.
pub fn write_all(files: &[(PathBuf, Vec<u8>)]) -> Result<()> {
    let naming = |path: &Path| format!("writing {}", path.display());
    let staged = files
        .iter()
        .map(|(path, bytes)| stage(path, bytes).with_context(|| naming(path)));
    for (file, (path, _)) in staged.collect::<Result<Vec<_>>>()?.into_iter().zip(files) {
        file.persist(path)
            .map_err(|error| error.error)
            .with_context(|| naming(path))?;
    }
    Ok(())
}

fn stage(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    let folder = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    // `create_new` gives the usual permissions, where a temporary file's are private.
    let mut file = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    file.write_all(bytes)?;
    Ok(file)
}
