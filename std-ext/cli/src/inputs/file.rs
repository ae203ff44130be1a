//! Opens a file of any kind, and reads it as the array that a port takes.

use super::options::{ForInput, Meaning, ReadingOptions};
use super::{image, shape, sound, table, values};
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::fs;
use std::path::{Path, PathBuf};
use tensorplan::{Array, DType, Dim, Port, npy, npz, safetensors};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Npy,
    Npz,
    Safetensors,
    Table,
    Raw,
    Png,
    Jpeg,
    Wav,
}

impl Kind {
    /// A signature counts for more than a name, unless raw data might begin with it by chance.
    fn of(path: &Path, bytes: &[u8]) -> Result<Self> {
        let extension = path
            .extension()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        Ok(match (bytes, extension.as_str()) {
            ([0x93, b'N', b'U', b'M', b'P', b'Y', ..], _) => Self::Npy,
            ([0x89, b'P', b'N', b'G', b'\r', b'\n', ..], _) => Self::Png,
            (
                [
                    b'R',
                    b'I',
                    b'F',
                    b'F',
                    _,
                    _,
                    _,
                    _,
                    b'W',
                    b'A',
                    b'V',
                    b'E',
                    ..,
                ],
                _,
            ) => Self::Wav,
            (_, "bin" | "raw") => Self::Raw,
            (_, "safetensors") => Self::Safetensors,
            ([0xff, 0xd8, 0xff, ..], _) => Self::Jpeg,
            ([b'P', b'K', 3, 4, ..], "npy" | "") | (_, "npz") => Self::Npz,
            (_, "npy") => Self::Npy,
            (_, "csv" | "tsv" | "txt" | "") => Self::Table,
            (_, "png" | "jpg" | "jpeg") => bail!("this is neither a PNG nor a JPEG image"),
            (_, "wav") => bail!("this is not a RIFF WAV file"),
            _ => bail!(
                "a .{extension} file cannot be read; save it as .npy, .npz, .safetensors, .csv, \
                 .png, .jpg or .wav, or name it .bin if it is raw data"
            ),
        })
    }
}

/// A file, or one array of an archive.
pub struct Entry {
    pub path: PathBuf,
    pub kind: Kind,
    /// The array's name in its archive, unless the user picked it by that.
    key: Option<String>,
    contents: Contents,
}

enum Contents {
    Array(Array),
    /// How these are read depends on the port.
    Bytes(Vec<u8>),
}

impl Entry {
    /// Everything in `FILE`, or the one array that `FILE:ARRAY` names.
    pub fn open(argument: &str) -> Result<Vec<Self>> {
        let mut splits = argument
            .match_indices(':')
            .map(|(at, _)| (&argument[..at], &argument[at + 1..]));
        let split =
            splits.find(|(file, _)| Path::new(file).is_file() && !Path::new(argument).exists());
        let (file, key) = split.map_or((argument, None), |(file, key)| (file, Some(key)));
        let mut entries = Self::load(Path::new(file)).context(file.to_owned())?;
        let Some(key) = key else {
            return Ok(entries);
        };
        let keys = Self::keys(&entries);
        entries.retain_mut(|entry| entry.key.take().is_some_and(|own| own == key));
        ensure!(
            !entries.is_empty(),
            "{file}: there is no array {key:?}; its names are {keys:?}"
        );
        Ok(entries)
    }

    fn load(path: &Path) -> Result<Vec<Self>> {
        let bytes = fs::read(path)?;
        ensure!(!bytes.is_empty(), "the file is empty");
        let kind = Kind::of(path, &bytes)?;
        let entry = |key, contents| Self {
            path: path.into(),
            kind,
            key,
            contents,
        };
        let archive = |arrays: BTreeMap<String, Array>| {
            let mut entries = Vec::from_iter(
                arrays
                    .into_iter()
                    .map(|(key, array)| entry(Some(key), Contents::Array(array))),
            );
            entries.sort_by_key(Self::number);
            entries
        };
        Ok(match kind {
            Kind::Npy => vec![entry(None, Contents::Array(npy::decode(&bytes)?))],
            Kind::Npz => archive(npz::decode(&bytes)?),
            Kind::Safetensors => archive(safetensors::decode(&bytes)?),
            _ => vec![entry(None, Contents::Bytes(bytes))],
        })
    }

    fn keys(entries: &[Self]) -> Vec<String> {
        entries
            .iter()
            .filter_map(|entry| entry.key.clone())
            .collect()
    }

    /// `numpy.savez` numbers the arrays that it is given without names.
    fn number(&self) -> Option<usize> {
        self.key.as_ref()?.strip_prefix("arr_")?.parse().ok()
    }

    /// Whether a file's entries come in an order that their writer chose.
    pub fn have_order(entries: &[Self]) -> bool {
        entries.len() == 1 || entries.iter().all(|entry| entry.number().is_some())
    }

    pub fn position_among(&self, names: &[&str]) -> Option<usize> {
        names
            .iter()
            .position(|&name| Some(name) == self.key.as_deref())
    }

    /// The entry of `file` for the port `name`: its only one, or the one of that name.
    pub fn select(entries: Vec<Self>, name: &str, file: &str) -> Result<Self> {
        let (keys, is_alone) = (Self::keys(&entries), entries.len() == 1);
        let found = entries
            .into_iter()
            .find(|entry| is_alone || entry.key.as_deref() == Some(name));
        found.with_context(|| {
            format!(
                "{file}: there is no array {name:?}; pick one of {keys:?} with {name}={file}:ARRAY"
            )
        })
    }

    pub fn read(&self, target: &Target) -> Result<Array> {
        let array = match (&self.contents, self.kind) {
            (Contents::Array(array), _) => shape::fit_array(array.shape(), target)
                .and_then(|shape| values::from_array(array, &shape, target)),
            (Contents::Bytes(bytes), Kind::Png | Kind::Jpeg) => {
                image::read(bytes, self.kind, target)
            }
            (Contents::Bytes(bytes), Kind::Wav) => sound::read(bytes, target),
            (Contents::Bytes(bytes), Kind::Table) => table::read(bytes, target),
            (Contents::Bytes(bytes), _) => read_raw(bytes, target),
        };
        array.with_context(|| self.to_string())
    }
}

impl Display for Entry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.path.display())?;
        self.key
            .iter()
            .try_for_each(|key| write!(formatter, ":{key}"))
    }
}

/// Elements in row-major order and this machine's byte order, with nothing around them.
fn read_raw(bytes: &[u8], target: &Target) -> Result<Array> {
    let dtype = target.options.raw_dtype.unwrap_or(target.dtype());
    let mut shapes = shape::with_elements(bytes.len() / dtype.size(), target.shape());
    shapes.retain(|_| bytes.len().is_multiple_of(dtype.size()));
    let shape = shape::only(shapes, target, || {
        let (bytes, count) = (bytes.len(), bytes.len() as f64 / dtype.size() as f64);
        format!(
            "{bytes} bytes make {count} of {dtype}; if they have another dtype, pass --raw-dtype"
        )
    })?;
    values::from_array(&Array::from_bytes(dtype, &shape, bytes)?, &shape, target)
}

/// The port that a file is read for, and what the user has said about it.
pub struct Target<'a> {
    /// "input" or "output".
    pub role: &'static str,
    pub port: Port<Dim>,
    pub path: &'a Path,
    pub options: &'a ReadingOptions,
}

impl<'a> Target<'a> {
    pub fn dtype(&self) -> DType {
        self.port.tensor_type.dtype
    }

    pub fn shape(&self) -> &[Dim] {
        &self.port.tensor_type.shape
    }

    /// The value of an option for this port.
    pub fn option<T>(&self, given: &'a [ForInput<T>]) -> Option<&'a T> {
        ForInput::choose(given, &self.port.name)
    }

    pub fn meaning(&self) -> Option<Meaning> {
        self.option(&self.options.values).copied()
    }

    /// Tells the user of something that was done to the file's data.
    pub fn note(&self, message: impl Display) {
        eprintln!("note: {}: {message}", self.path.display());
    }
}

impl Display for Target<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Port {
            name, tensor_type, ..
        } = &self.port;
        write!(formatter, "{} {name:?} must be {tensor_type}", self.role)
    }
}
