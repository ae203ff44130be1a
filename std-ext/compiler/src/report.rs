//! What a plan does, and what it costs.

use crate::Interface;
use crate::memory::Arena;
use crate::schedule::{Schedule, Task};
use serde::{Deserialize, Serialize};
use tensorplan_core::kernel::Mcu;

/// A plan, described.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// One entry for each step.
    pub steps: Vec<StepReport>,
    /// The buffers that remain in the arena.
    pub buffers: Vec<BufferReport>,
    /// The multiply-accumulates of all steps, counting each once.
    pub macs: u64,
    /// The arena, with inputs and outputs if they lie in it.
    pub arena_bytes: usize,
    /// What one run leaves for the next.
    pub state_bytes: usize,
    /// For firmware, a bound on the stack of a run.
    pub stack_bytes: usize,
    /// The arena, the state and the stack.
    pub ram_bytes: usize,
    /// Packed weights, other constants, and the plan's own tables.
    pub constant_bytes: usize,
    /// For int8 firmware, the constants and a bound on the code.
    pub flash_bytes: Option<usize>,
    /// The step at which the most memory is live.
    pub peak_step: Option<usize>,
}

/// One step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepReport {
    /// The node that it computes.
    pub name: String,
    /// Its kernel; none for control flow.
    pub kernel: Option<String>,
    /// The operations that were fused into it.
    pub operations: Vec<String>,
    /// The dtype and shape of each output.
    pub outputs: Vec<String>,
    /// Its multiply-accumulates.
    pub macs: u64,
    /// Its packed constants.
    pub constant_bytes: usize,
    /// The scratch of one worker.
    pub scratch_bytes: usize,
    /// All that is in use in the arena while it runs.
    pub live_bytes: usize,
}

/// One buffer in the arena.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BufferReport {
    /// What it holds, and why it could not be fused away.
    pub reason: String,
    /// Where it starts.
    pub offset: usize,
    /// Its length.
    pub bytes: usize,
    /// The first step that needs it.
    pub first_step: usize,
    /// The last step that needs it, or the number of steps if it outlasts them.
    pub last_step: usize,
}

impl Report {
    /// The number of steps that run a kernel.
    pub fn kernel_count(&self) -> usize {
        self.steps
            .iter()
            .filter(|step| step.kernel.is_some())
            .count()
    }

    pub(crate) fn new(
        schedule: &Schedule,
        arena: &Arena,
        constant_bytes: usize,
        interface: Interface,
    ) -> Self {
        let steps: Vec<_> = schedule
            .tasks
            .iter()
            .zip(&arena.live_bytes)
            .map(StepReport::new)
            .collect();
        let buffers = schedule
            .buffers
            .iter()
            .zip(&arena.offsets)
            .zip(&arena.lifetimes);
        let buffers = buffers.filter_map(|((buffer, &offset), lifetime)| {
            lifetime.map(|lifetime| BufferReport {
                reason: buffer.reason.clone(),
                offset,
                bytes: buffer.bytes,
                first_step: lifetime.first,
                last_step: lifetime.last,
            })
        });
        let is_firmware = interface == Interface::Firmware;
        let state_bytes = schedule.initial_state.len().next_multiple_of(8);
        let stack_bytes = if is_firmware {
            Mcu::stack_bytes(schedule.usage)
        } else {
            0
        };
        Self {
            buffers: buffers.collect(),
            macs: steps
                .iter()
                .fold(0, |macs, step| macs.saturating_add(step.macs)),
            arena_bytes: arena.bytes,
            state_bytes,
            stack_bytes,
            ram_bytes: arena.bytes + state_bytes + stack_bytes,
            constant_bytes,
            flash_bytes: Mcu::code_bytes(schedule.usage)
                .filter(|_| is_firmware)
                .map(|code| constant_bytes + code),
            peak_step: (0..steps.len())
                .rev()
                .max_by_key(|&step| steps[step].live_bytes),
            steps,
        }
    }
}

impl StepReport {
    fn new((task, &live_bytes): (&Task, &usize)) -> Self {
        let control = |name: String| Self {
            name,
            live_bytes,
            ..Self::default()
        };
        match task {
            Task::Kernel(task) => Self {
                name: task.name.clone(),
                kernel: Some(task.selection.kernel.name().to_owned()),
                operations: task
                    .operations
                    .iter()
                    .map(|&operation| operation.to_owned())
                    .collect(),
                outputs: task.results.clone(),
                macs: task.macs,
                constant_bytes: task.image.len()
                    + task
                        .selection
                        .needs
                        .repacked
                        .map_or(0, |weights| weights.bytes),
                scratch_bytes: task.selection.needs.scratch_bytes,
                live_bytes,
            },
            Task::SkipUnless { target, .. } => {
                control(format!("unless true, skip to step {target}"))
            }
            Task::Skip { target } => control(format!("skip to step {target}")),
            Task::Loop { .. } => control("loop".to_owned()),
            Task::Repeat { start, name, .. } => {
                control(format!("{name}, repeating from step {start}"))
            }
        }
    }
}
