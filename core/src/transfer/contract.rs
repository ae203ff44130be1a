//! What a provider's copy must be.

use super::{AllocationDomainId, Engine, EngineId, Placement, Residency, StorageClass};
use crate::tensor::element_count;
use crate::{DType, Error};
use core::{fmt, ops::Deref};

/// A dense tensor that knows where it is.
pub trait Resident {
    /// An owned shape, for errors to carry: a [`Shape`](crate::tensor::Shape) on a chip.
    type Shape: Deref<Target = [usize]> + fmt::Debug;

    /// The type of the elements.
    fn dtype(&self) -> DType;
    /// The size of each axis.
    fn shape(&self) -> Self::Shape;
    /// The number of elements that its buffer holds.
    fn buffer_length(&self) -> usize;
    /// Where it is.
    fn placement(&self) -> Placement;
    /// Who owns its memory.
    fn residency(&self) -> Residency;
}

/// How a tensor that a provider returned breaks the contract, in the order of checking.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum TransferProviderContractError<S> {
    /// The source's or the copy's shape has more elements than can be counted.
    LogicalElementCount {
        source: Error,
    },
    DTypeMismatch {
        expected: DType,
        actual: DType,
    },
    ShapeMismatch {
        expected: S,
        actual: S,
    },
    /// Lengths are in elements.
    InvalidBufferLength {
        expected: usize,
        actual: usize,
    },
    DestinationPlacementMismatch {
        destination_engine_id: EngineId,
        destination_storage_class: StorageClass,
        actual: Placement,
    },
    /// The copy is in the right place, but the destination's engine does not own it.
    DestinationResidencyMismatch {
        destination_engine_id: EngineId,
        destination_storage_class: StorageClass,
        actual_backend_family: Option<&'static str>,
        actual_allocation_domain: Option<AllocationDomainId>,
    },
}

/// Checks that `copy` is `source`, moved to one kind of an engine's memory.
pub fn check_transfer<T: Resident>(
    source: &T,
    copy: &T,
    engine: &Engine,
    storage_class: StorageClass,
) -> Result<(), TransferProviderContractError<T::Shape>> {
    use TransferProviderContractError::*;
    let (expected, actual) = (source.shape(), copy.shape());
    let elements = element_count(&expected)
        .and(element_count(&actual))
        .map_err(|source| LogicalElementCount { source })?;
    let (destination_engine_id, destination_storage_class, residency) =
        (engine.id, storage_class, copy.residency());
    if copy.dtype() != source.dtype() {
        Err(DTypeMismatch {
            expected: source.dtype(),
            actual: copy.dtype(),
        })
    } else if *actual != *expected {
        Err(ShapeMismatch { expected, actual })
    } else if copy.buffer_length() != elements {
        Err(InvalidBufferLength {
            expected: elements,
            actual: copy.buffer_length(),
        })
    } else if copy.placement() != engine.at(storage_class) {
        Err(DestinationPlacementMismatch {
            destination_engine_id,
            destination_storage_class,
            actual: copy.placement(),
        })
    } else if residency != engine.residency {
        let (actual_backend_family, actual_allocation_domain) =
            (residency.backend_family, residency.allocation_domain);
        Err(DestinationResidencyMismatch {
            destination_engine_id,
            destination_storage_class,
            actual_backend_family,
            actual_allocation_domain,
        })
    } else {
        Ok(())
    }
}

impl<S: fmt::Debug> fmt::Display for TransferProviderContractError<S> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::LogicalElementCount { source } => {
                write!(formatter, "the elements cannot be counted: {source}")
            }
            Self::DTypeMismatch { expected, actual } => {
                write!(formatter, "the copy has dtype {actual}, not {expected}")
            }
            Self::ShapeMismatch {
                ref expected,
                ref actual,
            } => write!(formatter, "the copy has shape {actual:?}, not {expected:?}"),
            Self::InvalidBufferLength { expected, actual } => write!(
                formatter,
                "the copy's buffer has {actual} elements, not {expected}"
            ),
            Self::DestinationPlacementMismatch {
                destination_engine_id: engine,
                destination_storage_class: storage_class,
                actual,
            } => {
                write!(
                    formatter,
                    "the copy is in {actual}, not in {}",
                    Placement {
                        engine,
                        storage_class
                    }
                )
            }
            Self::DestinationResidencyMismatch {
                destination_engine_id,
                actual_backend_family: family,
                actual_allocation_domain: domain,
                ..
            } => {
                write!(
                    formatter,
                    "the copy belongs to {family:?} in {domain:?}, which engine {} cannot use",
                    destination_engine_id.0
                )
            }
        }
    }
}

impl<S: fmt::Debug> core::error::Error for TransferProviderContractError<S> {
    fn source(&self) -> Option<&(dyn core::error::Error + 'static)> {
        if let Self::LogicalElementCount { source } = self {
            Some(source)
        } else {
            None
        }
    }
}
