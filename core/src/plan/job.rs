//! One kernel call, ready to run.

use crate::Result;

use crate::kernel::RunFn;
use core::{marker::PhantomData, ops::Range};

/// A kernel with its operands, borrowed for as long as it may run.
#[derive(Debug)]
pub struct Job<'a> {
    pub(crate) step: Option<u32>,
    pub(crate) run: RunFn,
    pub(crate) image: *const u8,
    pub(crate) operands: &'a [*mut u8],
    pub(crate) scratch: *mut u8,
    pub(crate) scratch_share: usize,
    pub(crate) workers: usize,
    pub(crate) extent: usize,
    pub(crate) cost: usize,
    pub(crate) memory: PhantomData<&'a mut [u8]>,
}

// SAFETY: through a shared reference memory is touched only by `run_part`, whose
// callers promise to keep threads apart.
unsafe impl Sync for Job<'_> {}

impl Job<'_> {
    /// The index of the step, if this job is part of a plan.
    pub fn step(&self) -> Option<usize> {
        self.step.map(|step| step as usize)
    }

    /// The number of units that the work divides into.
    pub fn extent(&self) -> usize {
        self.extent
    }

    /// A rough count of the instructions for all units.
    pub fn cost(&self) -> usize {
        self.cost
    }

    /// How many threads have scratch to work on it at once.
    pub fn workers(&self) -> usize {
        self.workers
    }

    /// Does all the work, on this thread.
    pub fn run(&mut self) -> Result<()> {
        self.run_range(0..self.extent)
    }

    /// Does those units of `range` that exist. A unit must be done exactly once
    /// for a meaningful result, since it may overwrite its own input.
    pub fn run_range(&mut self, range: Range<usize>) -> Result<()> {
        // SAFETY: the exclusive borrow rules out other threads, and worker 0 always exists.
        unsafe { self.run_part(range, 0) }
    }

    /// [`Self::run_range`], with the scratch of one worker.
    ///
    /// # Safety
    ///
    /// `worker` must be below [`Self::workers`]. Calls that run at the same time
    /// must have different workers and disjoint ranges.
    pub unsafe fn run_part(&self, range: Range<usize>, worker: usize) -> Result<()> {
        let range = range.start..range.end.min(self.extent);
        if range.is_empty() {
            return Ok(());
        }
        // SAFETY: a job is made only from operands that its kernel has accepted.
        let result = unsafe {
            (self.run)(
                self.image,
                self.operands,
                self.scratch.add(worker * self.scratch_share),
                range,
            )
        };
        result.map_err(|error| crate::Error {
            step: self.step,
            ..error
        })
    }
}
