//! The host as a target.

use crate::InstructionSet;
use crate::team::Team;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::{io, thread};
use tensorplan_core::Result;
use tensorplan_core::backend::KernelBackend;
use tensorplan_core::descriptor::MAX_OPERANDS;
use tensorplan_core::kernel::{KernelEntry, Target};
use tensorplan_core::plan::{Job, Run};
use tensorplan_core::tensor::MAX_RANK;

/// The least cost of a step that is shared among threads that are awake. It is low, because a step
/// that one thread does alone draws the others' rows out of their caches.
const SHARED_STEP_COST: u64 = 5_000;
/// The least cost of a step that gains from sharing by itself.
const LARGE_STEP_COST: u64 = 30_000;
/// The least cost of such steps, in one run, that is worth waking threads for.
const SHARED_RUN_COST: u64 = 100_000;

/// The host's cores. Clones share one team of threads.
#[derive(Clone, Debug)]
pub struct Cpu {
    kernels: &'static [KernelEntry],
    team: Option<Arc<Team>>,
}

/// The checked protocol on the host's cores.
pub type CpuBackend = KernelBackend<Cpu, MAX_RANK, MAX_OPERANDS>;

impl Cpu {
    /// Every core that this process may use.
    pub fn new() -> io::Result<Self> {
        Self::with_threads(thread::available_parallelism()?)
    }

    /// Only the thread that calls.
    pub fn single_threaded() -> Self {
        Self {
            kernels: InstructionSet::best().kernels(),
            team: None,
        }
    }

    /// This many threads, counting the one that calls.
    pub fn with_threads(threads: NonZeroUsize) -> io::Result<Self> {
        let team = (threads.get() > 1)
            .then(|| Team::resident(threads.get()))
            .transpose()?;
        Ok(Self {
            team: team.map(Arc::new),
            ..Self::single_threaded()
        })
    }

    /// As many threads as `pool` has: the one that calls, and the rest borrowed from
    /// the pool while there is work.
    pub fn in_pool(pool: Arc<rayon::ThreadPool>) -> Self {
        let team = (pool.current_num_threads() > 1).then(|| Team::visiting(pool).into());
        Self {
            team,
            ..Self::single_threaded()
        }
    }

    /// The same threads with the kernels of another instruction set, if the
    /// processor has it.
    pub fn with_instruction_set(self, set: InstructionSet) -> Option<Self> {
        set.is_available().then(|| Self {
            kernels: set.kernels(),
            ..self
        })
    }
}

impl Target for Cpu {
    fn kernels(&self) -> &[KernelEntry] {
        self.kernels
    }

    fn alignment(&self) -> usize {
        64
    }

    fn workers(&self) -> usize {
        self.team.as_ref().map_or(1, |team| team.size())
    }

    fn drive(&self, job: &mut Job<'_>) -> Result<()> {
        let is_large = job.cost() as u64 >= SHARED_RUN_COST;
        match self
            .team
            .as_ref()
            .filter(|_| is_large)
            .and_then(|team| team.lead())
        {
            Some(mut leader) => leader.share(job),
            None => job.run(),
        }
    }

    fn finish(&self, run: &mut Run<'_>) -> Result<()> {
        let is_large = || {
            let shared = run
                .steps()
                .iter()
                .map(|step| step.cost)
                .filter(|&cost| cost >= LARGE_STEP_COST);
            shared.fold(0, u64::saturating_add) >= SHARED_RUN_COST
        };
        // While another run leads the team, the cores are busy anyway.
        let Some(mut leader) = self
            .team
            .as_ref()
            .filter(|_| is_large())
            .and_then(|team| team.lead())
        else {
            return run.finish();
        };
        while let Some(mut job) = run.next_job()? {
            if job.cost() as u64 >= SHARED_STEP_COST {
                leader.share(&mut job)
            } else {
                job.run()
            }?;
        }
        Ok(())
    }
}
