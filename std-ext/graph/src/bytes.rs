//! Heap bytes that start on a cache line.

use crate::{Error, Result};
use std::{fmt, ops};

/// Zero-initialised bytes, aligned for every dtype and for vector loads.
pub struct AlignedBytes {
    storage: Box<[u8]>,
    range: ops::Range<usize>,
}

impl AlignedBytes {
    /// The alignment of the first byte.
    pub const ALIGNMENT: usize = 64;

    /// Fails, rather than aborting, if the memory cannot be had.
    pub fn zeroed(length: usize) -> Result<Self> {
        let storage =
            bytemuck::try_zeroed_slice_box::<u8>(length.saturating_add(Self::ALIGNMENT - 1))
                .map_err(|()| Error::OutOfMemory { bytes: length })?;
        let start = storage.as_ptr().align_offset(Self::ALIGNMENT);
        Ok(Self {
            storage,
            range: start..start + length,
        })
    }

    /// An aligned copy of `bytes`.
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut copy = Self::zeroed(bytes.len())?;
        copy.copy_from_slice(bytes);
        Ok(copy)
    }
}

impl Clone for AlignedBytes {
    fn clone(&self) -> Self {
        Self::copy_of(self).expect("there is memory for a copy")
    }
}

impl ops::Deref for AlignedBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.storage[self.range.clone()]
    }
}

impl ops::DerefMut for AlignedBytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.storage[self.range.clone()]
    }
}

impl fmt::Debug for AlignedBytes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} bytes", self.len())
    }
}
