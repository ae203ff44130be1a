//! The layout of the arena.

use super::lifetimes::{Lifetime, lifetimes, owners};
use super::placement::{Block, extent, place};
use crate::schedule::Schedule;
use crate::{Options, Result};
use std::ops::Range;
use tensorplan_core::ErrorKind;
use tensorplan_core::kernel::Target;

pub struct Arena {
    pub bytes: usize,
    /// By buffer; zero for those that are elsewhere.
    pub offsets: Vec<usize>,
    /// By buffer.
    pub lifetimes: Vec<Option<Lifetime>>,
    /// By task, for all workers together.
    pub scratch: Vec<Range<usize>>,
    /// By task.
    pub live_bytes: Vec<usize>,
}

pub fn plan_arena(schedule: &Schedule, target: &dyn Target, options: Options) -> Result<Arena> {
    let (tasks, workers) = (schedule.tasks.len(), target.workers());
    let padded = |bytes: usize| bytes.next_multiple_of(target.alignment());
    let mut lifetimes = lifetimes(schedule, options.preserve_inputs);
    if !options.reuse_buffers {
        lifetimes.iter_mut().flatten().for_each(|lifetime| {
            *lifetime = Lifetime {
                first: 0,
                last: tasks,
            }
        });
    }
    let owners = owners(schedule, &lifetimes);

    let mut blocks = Vec::<Block>::new();
    let mut block_of = vec![None; owners.len()];
    for (buffer, lifetime) in lifetimes.iter().enumerate() {
        let Some(lifetime) = *lifetime else { continue };
        let index = *block_of[owners[buffer]].get_or_insert_with(|| {
            blocks.push(Block {
                bytes: padded(schedule.buffers[buffer].bytes),
                lifetime,
            });
            blocks.len() - 1
        });
        let Lifetime { first, last } = blocks[index].lifetime;
        blocks[index].lifetime = Lifetime {
            first: first.min(lifetime.first),
            last: last.max(lifetime.last),
        };
    }

    // With several workers each keeps one scratch throughout, which stays in its own
    // cache. Alone, a step's scratch is one more block, alive for just that step.
    let first_scratch = blocks.len();
    let scratch = schedule
        .tasks
        .iter()
        .map(|task| padded(task.scratch_bytes()));
    if workers > 1 {
        let bytes = scratch.max().unwrap_or(0).saturating_mul(workers);
        blocks.push(Block {
            bytes,
            lifetime: Lifetime {
                first: 0,
                last: tasks,
            },
        });
    } else {
        blocks.extend(scratch.enumerate().map(|(time, bytes)| Block {
            bytes,
            lifetime: Lifetime {
                first: time,
                last: time,
            },
        }));
    }
    let total = blocks.iter().try_fold(0isize, |total, block| {
        total.checked_add_unsigned(block.bytes)
    });
    ErrorKind::Unsupported("the buffers are too large to address").unless(total.is_some())?;

    let live_bytes = live_bytes(&blocks, tasks);
    let offsets = place(&blocks, live_bytes.iter().copied().max().unwrap_or(0));
    let scratch_of = |task| {
        let index = first_scratch + if workers > 1 { 0 } else { task };
        offsets[index]..offsets[index] + blocks[index].bytes
    };
    Ok(Arena {
        bytes: extent(&blocks, &offsets),
        offsets: owners
            .iter()
            .map(|&owner| block_of[owner].map_or(0, |index| offsets[index]))
            .collect(),
        lifetimes,
        scratch: (0..tasks).map(scratch_of).collect(),
        live_bytes,
    })
}

fn live_bytes(blocks: &[Block], tasks: usize) -> Vec<usize> {
    let mut changes = vec![0isize; tasks + 2];
    for block in blocks {
        changes[block.lifetime.first] += block.bytes as isize;
        changes[block.lifetime.last + 1] -= block.bytes as isize;
    }
    let running = changes[..tasks].iter().scan(0, |live, change| {
        *live += change;
        Some(*live as usize)
    });
    running.collect()
}
