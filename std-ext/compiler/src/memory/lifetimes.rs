//! When each buffer is in use, and which buffers can be the same memory.

use crate::schedule::{Home, Schedule, Task};

/// The first and last task during which a buffer holds something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lifetime {
    pub first: usize,
    pub last: usize,
}

impl Lifetime {
    pub fn meets(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

/// The lifetime of each buffer that lies in the arena and is used at all. Outputs,
/// and preserved inputs, last until just past the last task.
pub fn lifetimes(schedule: &Schedule, preserve_inputs: bool) -> Vec<Option<Lifetime>> {
    let end = schedule.tasks.len();
    let mut lifetimes = vec![None::<Lifetime>; schedule.buffers.len()];
    let inputs = schedule
        .inputs
        .iter()
        .flat_map(|slot| [(0, slot), (if preserve_inputs { end } else { 0 }, slot)]);
    let tasks = schedule.tasks.iter().enumerate();
    let uses = tasks.flat_map(|(time, task)| task.slots().map(move |slot| (time, slot)));
    for (time, slot) in inputs
        .chain(uses)
        .chain(schedule.outputs.iter().map(|slot| (end, slot)))
    {
        if matches!(schedule[slot.buffer].home, Home::Arena) {
            let lifetime = lifetimes[slot.buffer.0].get_or_insert(Lifetime {
                first: time,
                last: time,
            });
            lifetime.last = lifetime.last.max(time);
        }
    }
    // What a loop reads from before it must survive every iteration.
    for (close, task) in schedule.tasks.iter().enumerate() {
        let &Task::Repeat { start, .. } = task else {
            continue;
        };
        for slot in schedule.tasks[start..close].iter().flat_map(Task::slots) {
            if let Some(lifetime) = lifetimes[slot.buffer.0]
                .as_mut()
                .filter(|lifetime| lifetime.first <= start)
            {
                lifetime.last = lifetime.last.max(close);
            }
        }
    }
    lifetimes
}

/// For each buffer, the one whose memory it has: itself, or else the first in a chain
/// of kernels that each write their output over an input that they are the last to read.
pub fn owners(schedule: &Schedule, lifetimes: &[Option<Lifetime>]) -> Vec<usize> {
    let mut owners: Vec<usize> = (0..schedule.buffers.len()).collect();
    for (time, task) in schedule.tasks.iter().enumerate() {
        let Task::Kernel(task) = task else { continue };
        let output = &task.outputs[0];
        let is_new = lifetimes[output.buffer.0].is_some_and(|lifetime| lifetime.first == time);
        if !is_new || !schedule.is_whole_arena_buffer(output) {
            continue;
        }
        let replaced = task.inputs.iter().find(|input| {
            let mut reads = task
                .inputs
                .iter()
                .enumerate()
                .filter(|(_, other)| other.buffer == input.buffer);
            lifetimes[input.buffer.0].is_some_and(|lifetime| lifetime.last == time)
                && schedule.is_whole_arena_buffer(input)
                && input.range == output.range
                && reads.all(|(index, other)| {
                    other == *input && task.selection.needs.in_place.contains(index)
                })
        });
        if let Some(input) = replaced {
            owners[output.buffer.0] = owners[input.buffer.0];
        }
    }
    owners
}
