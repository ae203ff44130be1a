//! A plan's pools, and the type that proves them valid.

use super::{Place, Region, Step, validate};
use crate::Result;
use crate::kernel::{KernelEntry, Room, RunFn};
use core::marker::PhantomData;
use stable_deref_trait::StableDeref;

/// How a plan holds its pools: borrowed from flash, or owned on a host.
pub trait Storage {
    /// A pool of `T`, which cannot change once it has been checked.
    type Pool<T: 'static>: StableDeref<Target = [T]>;
}

/// Pools that are slices.
#[derive(Debug)]
pub struct Borrowed<'a>(PhantomData<&'a ()>);

impl<'a> Storage for Borrowed<'a> {
    type Pool<T: 'static> = &'a [T];
}

/// The pieces of a plan, with nothing known about them.
pub struct PlanParts<S: Storage> {
    /// The instructions.
    pub steps: S::Pool<Step>,
    /// The pool that steps take their places from.
    pub places: S::Pool<Place>,
    /// The kernels that steps name by index.
    pub kernels: S::Pool<RunFn>,
    /// [`Region::CONSTANTS`], which starts at the first suitably aligned byte of this.
    pub constants: S::Pool<u8>,
    /// What each region must be, by [`Region::index`].
    pub regions: S::Pool<Room>,
    /// How many of the caller's own buffers are inputs.
    pub external_inputs: usize,
    /// How many threads the scratch of each step is divided among.
    pub workers: usize,
}

impl<S: Storage> PlanParts<S> {
    /// The bytes of [`Region::CONSTANTS`], or as many of them as there are.
    pub fn aligned_constants(&self) -> &[u8] {
        let room = self
            .regions
            .get(Region::CONSTANTS.index())
            .copied()
            .unwrap_or_default();
        let padding =
            self.constants.as_ptr().addr().wrapping_neg() & room.alignment.wrapping_sub(1);
        let aligned = self.constants.get(padding..).unwrap_or_default();
        &aligned[..room.bytes.min(aligned.len())]
    }

    /// The same pools as slices, so that the code that reads them exists once.
    pub(super) fn borrow(&self) -> PlanParts<Borrowed<'_>> {
        PlanParts {
            steps: &*self.steps,
            places: &*self.places,
            kernels: &*self.kernels,
            constants: self.aligned_constants(),
            regions: &*self.regions,
            external_inputs: self.external_inputs,
            workers: self.workers,
        }
    }
}

/// A plan that is known to stay within its memory, and to end.
pub struct Plan<S: Storage>(PlanParts<S>);

impl<S: Storage> Plan<S> {
    /// Checks `parts`. `kernels` has the entry for each of `parts.kernels`.
    pub fn new(parts: PlanParts<S>, kernels: &[KernelEntry]) -> Result<Self> {
        validate::check(&parts.borrow(), kernels)?;
        Ok(Self(parts))
    }

    /// For generated code, whose plan the compiler has checked.
    ///
    /// # Safety
    ///
    /// [`Self::new`] must accept equal parts.
    pub const unsafe fn new_unchecked(parts: PlanParts<S>) -> Self {
        Self(parts)
    }

    /// The pools.
    pub fn parts(&self) -> &PlanParts<S> {
        &self.0
    }

    /// The length of a region.
    ///
    /// # Panics
    ///
    /// If the plan has no such external region.
    pub fn bytes_of(&self, region: Region) -> usize {
        self.0.regions[region.index()].bytes
    }
}
