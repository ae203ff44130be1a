//! A target with users' own kernels.

use std::sync::Arc;
use tensorplan_core::expression::Usage;
use tensorplan_core::kernel::{KernelEntry, Target};
use tensorplan_core::plan::{Job, Run};

/// Another target, with more kernels that come before its own.
pub struct Extended {
    base: Arc<dyn Target + Send + Sync>,
    kernels: Vec<KernelEntry>,
}

impl Extended {
    /// `base`, and `kernels`.
    pub fn new(base: Arc<dyn Target + Send + Sync>, kernels: &[KernelEntry]) -> Self {
        Self {
            kernels: [kernels, base.kernels()].concat(),
            base,
        }
    }
}

impl Target for Extended {
    fn kernels(&self) -> &[KernelEntry] {
        &self.kernels
    }

    fn fallbacks(&self) -> &[KernelEntry] {
        self.base.fallbacks()
    }

    fn usage(&self) -> Usage {
        self.base.usage()
    }

    fn alignment(&self) -> usize {
        self.base.alignment()
    }

    fn workers(&self) -> usize {
        self.base.workers()
    }

    fn drive(&self, job: &mut Job<'_>) -> tensorplan_core::Result<()> {
        self.base.drive(job)
    }

    fn finish(&self, run: &mut Run<'_>) -> tensorplan_core::Result<()> {
        self.base.finish(run)
    }
}
