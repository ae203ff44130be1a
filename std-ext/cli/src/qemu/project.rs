//! The Cargo project of the harness, which lives in the user's cache folder.

use super::board::Board;
use anyhow::{Context, Result, ensure};
use include_dir::{Dir, DirEntry, include_dir};
use indicatif::ProgressBar;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs, io};

// The command carries these sources, so that it works wherever it is installed.
static HARNESS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/harness");
static CORE_SOURCES: Dir<'_> = include_dir!("$TENSORPLAN_CORE_ROOT/src");
const CORE_MANIFEST: &[u8] = include_bytes!(concat!(env!("TENSORPLAN_CORE_ROOT"), "/Cargo.toml"));
const CORE_BUILD_SCRIPT: &[u8] = include_bytes!(concat!(env!("TENSORPLAN_CORE_ROOT"), "/build.rs"));

/// Builds some of the harness's images around a generated module, and returns them.
pub fn build<const N: usize>(
    board: &Board,
    module: &str,
    images: [&str; N],
) -> Result<[Vec<u8>; N]> {
    let root = cache_folder()?;
    let in_cache = || {
        format!(
            "preparing {}; TENSORPLAN_CACHE_DIR names another folder",
            root.display()
        )
    };
    let _lock = lock(&root).with_context(in_cache)?;
    lay_out(&root, module).with_context(in_cache)?;

    let progress = ProgressBar::new_spinner().with_message("building firmware");
    progress.enable_steady_tick(Duration::from_millis(100));
    let harness = root.join("harness");
    let output = Command::new("cargo")
        .args([
            "build",
            "--release",
            "--target",
            board.triple,
            "--target-dir",
            "target",
        ])
        .args(images.iter().flat_map(|&image| ["--bin", image]))
        // This takes precedence over any flags in the user's environment or configuration.
        .env("CARGO_ENCODED_RUSTFLAGS", "-Clink-arg=-Tlink.x")
        .current_dir(&harness)
        .output()
        .context("starting cargo")?;
    progress.finish_and_clear();
    ensure!(
        output.status.success(),
        "the firmware did not build:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );

    let mut built = [const { Vec::new() }; N];
    for (bytes, image) in built.iter_mut().zip(images) {
        *bytes = fs::read(
            harness
                .join("target")
                .join(board.triple)
                .join("release")
                .join(image),
        )
        .with_context(in_cache)?;
    }
    Ok(built)
}

fn cache_folder() -> Result<PathBuf> {
    let chosen = env::var_os("TENSORPLAN_CACHE_DIR").map(PathBuf::from);
    let folder = chosen.or_else(|| Some(dirs::cache_dir()?.join("tensorplan")));
    Ok(folder
        .context("there is no cache folder; set TENSORPLAN_CACHE_DIR")?
        .join("firmware"))
}

/// Keeps other processes out of the project until the file is dropped.
fn lock(root: &Path) -> io::Result<fs::File> {
    fs::create_dir_all(root)?;
    let file = fs::File::create(root.join("lock"))?;
    file.lock()?;
    Ok(file)
}

fn lay_out(root: &Path, module: &str) -> io::Result<()> {
    let (core, harness) = (root.join("core"), root.join("harness"));
    refresh_all(&core.join("src"), &CORE_SOURCES)?;
    prune(&core.join("src"), Path::new(""))?;
    refresh(&core.join("Cargo.toml"), CORE_MANIFEST)?;
    refresh(&core.join("build.rs"), CORE_BUILD_SCRIPT)?;
    refresh_all(&harness, &HARNESS)?;
    refresh(&harness.join("model.rs"), module.as_bytes())
}

fn refresh_all(folder: &Path, contents: &Dir<'_>) -> io::Result<()> {
    contents.entries().iter().try_for_each(|entry| match entry {
        DirEntry::Dir(inner) => refresh_all(folder, inner),
        DirEntry::File(file) => {
            let name = match file.path().to_str() {
                Some("manifest.toml") => Path::new("Cargo.toml"),
                Some("manifest.lock") => Path::new("Cargo.lock"),
                _ => file.path(),
            };
            refresh(&folder.join(name), file.contents())
        }
    })
}

/// Removes what another version of the core has left in a folder of its sources.
fn prune(sources: &Path, folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(sources.join(folder))? {
        let entry = entry?;
        let path = folder.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            prune(sources, &path)?;
        } else if !CORE_SOURCES.contains(path) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// Leaves a file alone if it is right already, so that Cargo does not rebuild.
fn refresh(path: &Path, contents: &[u8]) -> io::Result<()> {
    if fs::read(path).is_ok_and(|existing| existing == contents) {
        return Ok(());
    }
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::write(path, contents)
}
