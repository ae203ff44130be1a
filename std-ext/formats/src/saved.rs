//! Saved programs: a graph with plain weights and open dimensions. `docs/formats.md`
//! has the layout.

use crate::files::write_with;
use crate::{Fault, Result};
use crc::{CRC_32_ISO_HDLC, Crc};
use std::io::{self, Write};
use std::path::Path;
use tensorplan_graph::{Dim, Function};

/// The first bytes of every saved program.
pub const MAGIC: &[u8; 8] = b"TPLNPROG";

/// The version that is written, and the newest that is read.
pub const VERSION: u32 = 1;

const CHECKSUM: Crc<u32, crc::Table<16>> = Crc::<u32, crc::Table<16>>::new(&CRC_32_ISO_HDLC);

/// Writes a program to a file, whole or not at all.
pub fn save(path: impl AsRef<Path>, function: &Function<Dim>) -> Result<()> {
    write_with(path.as_ref(), |file| encode(function, file))
}

/// Writes a file's bytes.
pub fn encode(function: &Function<Dim>, mut writer: impl Write) -> io::Result<()> {
    if let Some(obstacle) = function.obstacle() {
        return Err(io::Error::other(format!(
            "the program has no one graph to save, so keep the model that it came from: {obstacle}"
        )));
    }
    let mut body = Vec::new();
    ciborium::into_writer(function, &mut body).map_err(io::Error::other)?;
    [
        MAGIC,
        &VERSION.to_le_bytes()[..],
        &CHECKSUM.checksum(&body).to_le_bytes(),
        &body,
    ]
    .into_iter()
    .try_for_each(|part| writer.write_all(part))
}

/// Decodes a file's bytes. The graph is checked when it is compiled.
pub fn decode(bytes: &[u8]) -> Result<Function<Dim>, Fault> {
    let rest = bytes.strip_prefix(MAGIC).ok_or(Fault::Foreign {
        expected: "a saved program",
    })?;
    let (header, body) = rest
        .split_first_chunk::<8>()
        .ok_or_else(|| Fault::Damaged("it ends inside its header".into()))?;
    let [version, checksum] = bytemuck::cast::<_, [[u8; 4]; 2]>(*header).map(u32::from_le_bytes);
    if !(1..=VERSION).contains(&version) {
        return Err(Fault::Unusable(format!(
            "the program has format version {version}, but this release reads up to {VERSION}; update tensorplan"
        )));
    }
    if checksum != CHECKSUM.checksum(body) {
        return Err(Fault::Damaged("its checksum does not match".into()));
    }
    ciborium::from_reader(body).map_err(|error| Fault::Damaged(error.to_string()))
}
