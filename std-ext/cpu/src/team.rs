//! Shares one job at a time among the calling thread and helpers on rayon.
//!
//! Entering a rayon pool takes longer than a small model's whole run, so the caller
//! never does. It *leads*: it publishes a job in chunks and starts on them itself.
//! Helpers spin between jobs, and sleep or leave when none has come for a while. Each
//! thread takes the chunks of its own lane first, which keeps a layer's rows in the cache
//! that made them, and then steals. A late helper therefore delays nothing.
#![allow(unsafe_code)]

use rayon::{ThreadPool, ThreadPoolBuilder};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{hint, io, ptr, thread};
use tensorplan_core::plan::Job;
use tensorplan_core::{Error, Result};

/// How long an idle helper stays awake.
const LINGER: Duration = Duration::from_micros(300);

/// A lane gets one more chunk for this much cost, so that stealing can even out long steps.
const CHUNK_COST: usize = 200_000;
const MAX_CHUNKS_PER_LANE: usize = 8;

/// Spins between two looks at the clock, or two offers of the core to other threads.
const SPINS: usize = 256;

#[derive(Debug)]
pub struct Team {
    shared: Arc<Shared>,
    pool: Arc<ThreadPool>,
}

#[derive(Debug)]
struct Shared {
    /// One for each thread. The leader's is the first.
    lanes: Box<[Lane]>,
    /// Whether idle helpers sleep in the pool, rather than give their threads back.
    is_resident: bool,
    is_closing: AtomicBool,
    leadership: Leadership,
}

/// What only the leader writes often, on cache lines of its own.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Leadership {
    is_taken: AtomicBool,
    /// The failure of the earliest chunk, so that it does not depend on timing.
    failure: Mutex<Option<(usize, Error)>>,
}

#[derive(Debug, Default)]
#[repr(align(128))]
struct Lane {
    /// Valid from when a chunk is claimed until it is counted as finished.
    job: AtomicPtr<Job<'static>>,
    chunks: AtomicUsize,
    unclaimed: AtomicUsize,
    unfinished: AtomicUsize,
    is_awake: AtomicBool,
    helper: OnceLock<thread::Thread>,
}

impl Team {
    /// A team whose helpers have a pool to themselves. Waking them allocates nothing.
    pub fn resident(size: usize) -> io::Result<Self> {
        let builder = ThreadPoolBuilder::new()
            .num_threads(size - 1)
            .thread_name(|index| format!("tensorplan-{index}"));
        let team = Self::new(
            size,
            true,
            builder.build().map_err(io::Error::other)?.into(),
        );
        (1..size).for_each(|lane| team.wake(lane));
        while team.shared.lanes[1..]
            .iter()
            .any(|lane| lane.helper.get().is_none())
        {
            thread::yield_now();
        }
        Ok(team)
    }

    /// A team whose helpers visit the user's pool. Each visit allocates one job.
    pub fn visiting(pool: Arc<ThreadPool>) -> Self {
        Self::new(pool.current_num_threads(), false, pool)
    }

    fn new(size: usize, is_resident: bool, pool: Arc<ThreadPool>) -> Self {
        let lanes = (0..size).map(|_| Lane::default()).collect();
        let shared = Shared {
            lanes,
            is_resident,
            is_closing: false.into(),
            leadership: Leadership::default(),
        };
        Self {
            shared: shared.into(),
            pool,
        }
    }

    pub fn size(&self) -> usize {
        self.shared.lanes.len()
    }

    /// The right to share jobs, unless another thread has it.
    pub fn lead(&self) -> Option<Leader<'_>> {
        (!self.shared.leadership.is_taken.swap(true, Acquire)).then(|| Leader(self))
    }

    fn wake(&self, index: usize) {
        let lane = &self.shared.lanes[index];
        if lane.is_awake.load(Relaxed) || lane.is_awake.swap(true, SeqCst) {
            return;
        }
        match lane.helper.get() {
            Some(helper) => helper.unpark(),
            None => {
                let shared = self.shared.clone();
                self.pool.spawn(move || shared.help(index));
            }
        }
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.shared.is_closing.store(true, SeqCst);
        self.shared
            .lanes
            .iter()
            .filter_map(|lane| lane.helper.get())
            .for_each(thread::Thread::unpark);
    }
}

pub struct Leader<'a>(&'a Team);

impl Leader<'_> {
    /// Runs all of `job`.
    pub fn share(&mut self, job: &mut Job<'_>) -> Result<()> {
        let (team, shared) = (self.0, &*self.0.shared);
        if job.extent() == 1 || job.workers() < team.size() {
            return job.run();
        }
        let chunks = (job.cost() / (team.size() * CHUNK_COST))
            .min(job.extent() / team.size())
            .clamp(1, MAX_CHUNKS_PER_LANE);
        {
            let _until_finished = Finishing(shared);
            for (index, lane) in shared.lanes.iter().enumerate().rev() {
                lane.job
                    .store(ptr::from_ref(&*job).cast_mut().cast(), Relaxed);
                lane.chunks.store(chunks, Relaxed);
                lane.unfinished.store(chunks, Relaxed);
                lane.unclaimed.store(chunks, Release);
                if index > 0 {
                    team.wake(index);
                }
            }
        }
        let failure = shared
            .leadership
            .failure
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        failure.map_or(Ok(()), |(_, error)| Err(error))
    }
}

impl Drop for Leader<'_> {
    fn drop(&mut self) {
        self.0.shared.leadership.is_taken.store(false, Release);
    }
}

/// Works and waits until no helper can still be using the job, even when unwinding.
struct Finishing<'a>(&'a Shared);

impl Drop for Finishing<'_> {
    fn drop(&mut self) {
        self.0.work(0);
        for lane in &self.0.lanes {
            while !spin_until(|| lane.unfinished.load(Acquire) == 0) {
                thread::yield_now();
            }
        }
    }
}

fn spin_until(condition: impl Fn() -> bool) -> bool {
    (0..SPINS).any(|_| {
        condition() || {
            hint::spin_loop();
            false
        }
    })
}

impl Shared {
    /// Runs chunks until none is left to claim.
    fn work(&self, worker: usize) {
        for owner in (worker..self.lanes.len()).chain(0..worker) {
            let lane = &self.lanes[owner];
            while let Ok(left) = lane
                .unclaimed
                .fetch_update(Acquire, Relaxed, |left| left.checked_sub(1))
            {
                let _counted = Claim(lane);
                let chunks = lane.chunks.load(Relaxed);
                // SAFETY: the leader keeps the job alive until this chunk is counted.
                let job = unsafe { &*lane.job.load(Relaxed) };
                let chunk = (owner + 1) * chunks - left;
                let bound =
                    |chunk: usize| (job.extent() * chunk).div_ceil(chunks * self.lanes.len());
                // SAFETY: each chunk is claimed once, each worker is one thread at a time,
                // and the leader checked that the job has scratch for all of them.
                if let Err(error) = unsafe { job.run_part(bound(chunk)..bound(chunk + 1), worker) }
                {
                    let mut failure = self
                        .leadership
                        .failure
                        .lock()
                        .unwrap_or_else(PoisonError::into_inner);
                    *failure = failure
                        .filter(|&(earlier, _)| earlier < chunk)
                        .or(Some((chunk, error)));
                }
            }
        }
    }

    fn help(&self, worker: usize) {
        let lane = &self.lanes[worker];
        if self.is_resident {
            lane.helper.get_or_init(thread::current);
        }
        let mut idle_since = None;
        while !self.is_closing.load(Relaxed) {
            if spin_until(|| lane.unclaimed.load(Relaxed) > 0) {
                self.work(worker);
                idle_since = None;
            } else if idle_since.get_or_insert_with(Instant::now).elapsed() < LINGER {
                thread::yield_now();
            } else {
                // A job that slips in just now is not lost: the leader steals its chunks.
                lane.is_awake.store(false, SeqCst);
                if !self.is_resident {
                    return;
                }
                while !lane.is_awake.load(SeqCst) && !self.is_closing.load(SeqCst) {
                    thread::park();
                }
                idle_since = None;
            }
        }
    }
}

/// Counts a chunk as finished when it is dropped.
struct Claim<'a>(&'a Lane);

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.0.unfinished.fetch_sub(1, Release);
    }
}
