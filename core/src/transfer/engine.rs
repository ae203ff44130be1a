//! Where a tensor can be.

use core::fmt;

/// Names one backend on one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct EngineId(pub u32);

/// Names a pool of memory whose buffers can be used together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct AllocationDomainId(pub u32);

/// A kind of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub enum StorageClass {
    /// An accelerator's own memory.
    Device,
    /// Host memory that is locked in place.
    Pinned,
    /// Ordinary host memory.
    Pageable,
    /// A chip's flash.
    Flash,
    /// A chip's RAM.
    Sram,
    /// A chip's tightly coupled memory.
    TightlyCoupled,
}

/// One kind of memory of one engine: where a tensor is, or an end of a [`Route`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Placement {
    pub engine: EngineId,
    pub storage_class: StorageClass,
}

/// Who owns a tensor's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Residency {
    /// The kind of backend, such as `host`.
    pub backend_family: Option<&'static str>,
    /// The pool that the memory came from.
    pub allocation_domain: Option<AllocationDomainId>,
}

/// A backend on one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Engine {
    /// Its name.
    pub id: EngineId,
    /// The owner of every tensor that it can use.
    pub residency: Residency,
    /// The kinds of memory that it has. Its tensors are in the first unless they are moved.
    pub storage_classes: &'static [StorageClass],
}

impl Engine {
    /// One of its kinds of memory.
    pub const fn at(&self, storage_class: StorageClass) -> Placement {
        Placement {
            engine: self.id,
            storage_class,
        }
    }
}

/// The two ends of a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Route {
    pub source: Placement,
    pub destination: Placement,
}

impl fmt::Display for Placement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{:?} memory of engine {}",
            self.storage_class, self.engine.0
        )
    }
}

impl fmt::Display for Route {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "from {} to {}", self.source, self.destination)
    }
}
