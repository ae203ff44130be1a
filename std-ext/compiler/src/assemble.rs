//! Writes a placed schedule as the records of a plan, and has the core check them.

use crate::memory::Arena;
use crate::report::Report;
use crate::schedule::{BufferId, Home, KernelTask, Schedule, Slot, Task};
use crate::shared::SHARED_BYTES;
use crate::{Compiled, Interface, Result};
use itertools::Itertools;
use std::collections::HashMap;
use tensorplan_core::kernel::{KernelEntry, Room, Target};
use tensorplan_core::plan::{self, Opcode, Place, Plan, PlanParts, Region, Step};
use tensorplan_graph::{Array, Function, Port};

pub fn assemble(
    function: &Function,
    schedule: Schedule,
    arena: &Arena,
    target: &dyn Target,
    interface: Interface,
) -> Result<Compiled> {
    let alignment = target.alignment();
    let is_shared =
        |array: &Array| interface == Interface::Host && array.bytes().len() >= SHARED_BYTES;
    let constant = |slot: &Slot| {
        schedule[slot.buffer]
            .constant()
            .filter(|array| is_shared(array))
            .map(|array| (slot.buffer, array.clone()))
    };
    let (shared, weights): (Vec<_>, Vec<_>) = schedule
        .tasks
        .iter()
        .flat_map(Task::slots)
        .unique_by(|slot| slot.buffer)
        .filter_map(constant)
        .unzip();
    let mut pools = Pools {
        shared: shared.into_iter().zip(schedule.inputs.len()..).collect(),
        schedule: &schedule,
        arena,
        alignment,
        places: Vec::new(),
        kernels: Vec::new(),
        constants: Vec::new(),
        constant_offsets: HashMap::new(),
    };
    let steps: Vec<Step> = schedule
        .tasks
        .iter()
        .enumerate()
        .map(|(index, task)| pools.step(index, task))
        .collect();
    let constant_bytes = pools
        .constants
        .last()
        .map_or(0, |(offset, bytes)| offset + bytes.len());

    let mut regions: Vec<_> = [constant_bytes, arena.bytes, schedule.initial_state.len()]
        .map(|bytes| Room { bytes, alignment })
        .into();
    let slots = schedule.inputs.iter().chain(&schedule.outputs);
    let port_ranges = (interface == Interface::Firmware).then(|| {
        slots
            .clone()
            .map(|slot| pools.place(slot).range())
            .collect()
    });
    if interface == Interface::Host {
        let dtypes = function
            .inputs
            .iter()
            .chain(&function.outputs)
            .map(|port| port.tensor_type.dtype);
        regions.extend(slots.zip(dtypes).map(|(slot, dtype)| Room {
            bytes: slot.range.len(),
            alignment: dtype.alignment(),
        }));
        let after_inputs = Region::external(schedule.inputs.len()).index();
        regions.splice(
            after_inputs..after_inputs,
            weights.iter().map(|array| Room {
                bytes: array.bytes().len(),
                alignment,
            }),
        );
    }

    let mut constants = vec![0; constant_bytes + alignment - 1];
    let padding = constants.as_ptr().align_offset(alignment);
    for (offset, bytes) in &pools.constants {
        constants[padding + offset..][..bytes.len()].copy_from_slice(bytes);
    }
    let port_bytes = |port: &Port| {
        size_of::<plan::Port>() + port.name.len() + size_of_val(&port.tensor_type.shape[..])
    };
    let table_bytes = size_of_val(&steps[..])
        + size_of_val(&pools.places[..])
        + schedule.initial_state.len()
        + function
            .inputs
            .iter()
            .chain(&function.outputs)
            .map(port_bytes)
            .sum::<usize>();
    let Pools {
        places, kernels, ..
    } = pools;
    let parts = PlanParts {
        steps,
        places,
        kernels: kernels.iter().map(KernelEntry::run_fn).collect(),
        constants,
        regions,
        external_inputs: if interface == Interface::Host {
            schedule.inputs.len() + weights.len()
        } else {
            0
        },
        workers: target.workers(),
    };
    Ok(Compiled {
        plan: Plan::new(parts, &kernels)?,
        kernels,
        usage: schedule.usage,
        inputs: function.inputs.clone(),
        outputs: function.outputs.clone(),
        port_ranges,
        report: Report::new(
            &schedule,
            arena,
            constant_bytes
                + table_bytes
                + weights
                    .iter()
                    .map(|array| array.bytes().len())
                    .sum::<usize>(),
            interface,
        ),
        weights,
        _sources: schedule.folded,
        initial_state: schedule.initial_state,
    })
}

struct Pools<'a> {
    schedule: &'a Schedule,
    arena: &'a Arena,
    alignment: usize,
    places: Vec<Place>,
    kernels: Vec<KernelEntry>,
    /// The pieces of the constant region, with their offsets.
    constants: Vec<(usize, &'a [u8])>,
    constant_offsets: HashMap<BufferId, usize>,
    /// The constants that lie outside the plan, each with its index among the inputs.
    shared: HashMap<BufferId, usize>,
}

impl<'a> Pools<'a> {
    fn step(&mut self, index: usize, task: &'a Task) -> Step {
        let first_place = self.places.len() as u32;
        let step = match *task {
            Task::Kernel(ref task) => self.kernel_step(index, task),
            Task::SkipUnless { target, .. } => Step {
                target: target as u32,
                ..Step::control(Opcode::SKIP_UNLESS)
            },
            Task::Skip { target } => Step {
                target: target as u32,
                ..Step::control(Opcode::SKIP)
            },
            Task::Loop { depth } => Step {
                index: depth as u16,
                ..Step::control(Opcode::LOOP)
            },
            Task::Repeat {
                depth,
                start,
                bound,
                ..
            } => Step {
                index: depth as u16,
                target: start as u32 + 1,
                extent: bound.into(),
                ..Step::control(Opcode::REPEAT)
            },
        };
        for slot in task.slots() {
            let place = self.place(slot);
            self.places.push(place);
        }
        Step {
            first_place,
            ..step
        }
    }

    fn kernel_step(&mut self, index: usize, task: &'a KernelTask) -> Step {
        let (kernel, needs) = (task.selection.kernel, task.selection.needs);
        let known = self
            .kernels
            .iter()
            .position(|known| known.path() == kernel.path());
        let kernel_index = known.unwrap_or_else(|| {
            self.kernels.push(kernel);
            self.kernels.len() - 1
        });
        let (image, scratch) = (self.add_constant(&task.image), &self.arena.scratch[index]);
        self.places
            .push(Place::new(Region::CONSTANTS, image, task.image.len()));
        self.places
            .push(Place::new(Region::ARENA, scratch.start, scratch.len()));
        Step {
            index: kernel_index as u16,
            inputs: task.inputs.len() as u16,
            outputs: task.outputs.len() as u16,
            extent: needs.extent as u64,
            cost: needs.cost as u64,
            ..Step::control(Opcode::KERNEL)
        }
    }

    fn place(&mut self, slot: &Slot) -> Place {
        let (region, start) = match &self.schedule[slot.buffer].home {
            Home::Nowhere => (Region::CONSTANTS, 0),
            Home::Arena => (Region::ARENA, self.arena.offsets[slot.buffer.0]),
            &Home::State(offset) => (Region::STATE, offset),
            &Home::External(input) if input < self.schedule.inputs.len() => {
                (Region::external(input), 0)
            }
            &Home::External(output) => (Region::external(output + self.shared.len()), 0),
            Home::Constant(_) if self.shared.contains_key(&slot.buffer) => {
                (Region::external(self.shared[&slot.buffer]), 0)
            }
            Home::Constant(array) => {
                let known = self.constant_offsets.get(&slot.buffer).copied();
                let offset = known.unwrap_or_else(|| self.add_constant(array.bytes()));
                self.constant_offsets.insert(slot.buffer, offset);
                (Region::CONSTANTS, offset)
            }
        };
        Place::new(region, start + slot.range.start, slot.range.len())
    }

    fn add_constant(&mut self, bytes: &'a [u8]) -> usize {
        let end = self
            .constants
            .last()
            .map_or(0, |(offset, bytes)| offset + bytes.len());
        let offset = end.next_multiple_of(self.alignment);
        self.constants.push((offset, bytes));
        offset
    }
}
