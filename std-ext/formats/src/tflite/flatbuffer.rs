//! Bounds-checked FlatBuffers tables, at any alignment.
//!
//! The readers that `flatbuffers` and `planus` generate contain `unsafe`, which
//! this crate forbids, and a model needs only these four accessors.

use crate::Fault;
use bytemuck::Pod;

/// A table. Its fields are named by their index in the schema.
#[derive(Clone, Copy, Debug, Default)]
pub struct Table<'a> {
    file: &'a [u8],
    start: usize,
    /// A 16-bit offset from `start` for each field, or zero where it is absent.
    field_offsets: &'a [u8],
}

pub fn bytes_at(file: &[u8], start: usize, length: usize) -> Result<&[u8], Fault> {
    file.get(start..start.saturating_add(length))
        .ok_or_else(|| {
            Fault::Damaged(format!(
                "it refers to {length} bytes at offset {start}, but is {} long",
                file.len()
            ))
        })
}

fn read<T: Pod>(file: &[u8], position: usize) -> Result<T, Fault> {
    bytes_at(file, position, size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

/// Where the offset that is stored at `position` leads.
fn follow(file: &[u8], position: usize) -> Result<usize, Fault> {
    Ok(position.saturating_add(read::<u32>(file, position)? as usize))
}

impl<'a> Table<'a> {
    /// The table that the offset at `position` leads to. The root's is at zero.
    pub fn behind(file: &'a [u8], position: usize) -> Result<Self, Fault> {
        let start = follow(file, position)?;
        let vtable = start.wrapping_add_signed(-(read::<i32>(file, start)? as isize));
        let vtable = bytes_at(file, vtable, read::<u16>(file, vtable)?.into())?;
        Ok(Self {
            file,
            start,
            field_offsets: vtable.get(4..).unwrap_or_default(),
        })
    }

    fn position(&self, field: usize) -> Option<usize> {
        let offset = u16::from_le_bytes(*self.field_offsets.as_chunks().0.get(field)?);
        (offset != 0).then(|| self.start + usize::from(offset))
    }

    pub fn has(&self, field: usize) -> bool {
        self.position(field).is_some()
    }

    pub fn scalar<T: Pod>(&self, field: usize, default: T) -> Result<T, Fault> {
        self.position(field)
            .map_or(Ok(default), |position| read(self.file, position))
    }

    /// An absent table has every field at its default.
    pub fn table(&self, field: usize) -> Result<Self, Fault> {
        self.position(field)
            .map_or(Ok(Self::default()), |position| {
                Self::behind(self.file, position)
            })
    }

    /// The position and bytes of a vector's elements. An absent vector is empty.
    fn elements(&self, field: usize, width: usize) -> Result<(usize, &'a [u8]), Fault> {
        let Some(position) = self.position(field) else {
            return Ok((0, &[]));
        };
        let vector = follow(self.file, position)?;
        let length = (read::<u32>(self.file, vector)? as usize).saturating_mul(width);
        Ok((vector + 4, bytes_at(self.file, vector + 4, length)?))
    }

    pub fn bytes(&self, field: usize) -> Result<&'a [u8], Fault> {
        Ok(self.elements(field, 1)?.1)
    }

    pub fn scalars<T: Pod>(&self, field: usize) -> Result<Vec<T>, Fault> {
        Ok(bytemuck::pod_collect_to_vec(
            self.elements(field, size_of::<T>())?.1,
        ))
    }

    pub fn tables(&self, field: usize) -> Result<Vec<Self>, Fault> {
        let (start, offsets) = self.elements(field, 4)?;
        (start..start + offsets.len())
            .step_by(4)
            .map(|position| Self::behind(self.file, position))
            .collect()
    }

    pub fn text(&self, field: usize) -> Result<String, Fault> {
        Ok(String::from_utf8_lossy(self.bytes(field)?).into_owned())
    }
}
