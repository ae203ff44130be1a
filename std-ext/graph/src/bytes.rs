//! Heap bytes that start on a cache line.

use crate::{Error, Result};
use memmap2::MmapMut;
use std::{fmt, ops};

/// Zero-initialised bytes, aligned for every dtype and for vector loads.
pub struct AlignedBytes {
    storage: Storage,
    range: ops::Range<usize>,
}

enum Storage {
    Heap(Box<[u8]>),
    Pages(MmapMut),
}

/// From this size on, faulting in small pages takes longer than most kernels do.
const HUGE_BYTES: usize = 8 << 20;

impl Storage {
    fn zeroed(length: usize) -> Option<Self> {
        if !cfg!(target_os = "linux") || length < HUGE_BYTES {
            return bytemuck::try_zeroed_slice_box(length).ok().map(Self::Heap);
        }
        let pages = MmapMut::map_anon(length).ok()?;
        // It is only advice, which a kernel without huge pages refuses.
        #[cfg(target_os = "linux")]
        let _ = pages.advise(memmap2::Advice::HugePage);
        Some(Self::Pages(pages))
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Pages(pages) => pages,
        }
    }
}

impl AlignedBytes {
    /// The alignment of the first byte.
    pub const ALIGNMENT: usize = 64;

    /// Fails, rather than aborting, if the memory cannot be had.
    pub fn zeroed(length: usize) -> Result<Self> {
        let storage = Storage::zeroed(length.saturating_add(Self::ALIGNMENT - 1))
            .ok_or(Error::OutOfMemory { bytes: length })?;
        let start = storage.bytes().as_ptr().align_offset(Self::ALIGNMENT);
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

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.storage.bytes()[self.range.clone()]
    }
}

impl ops::DerefMut for AlignedBytes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.storage {
            Storage::Heap(bytes) => &mut bytes[self.range.clone()],
            Storage::Pages(pages) => &mut pages[self.range.clone()],
        }
    }
}

impl fmt::Debug for AlignedBytes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} bytes", self.len())
    }
}
