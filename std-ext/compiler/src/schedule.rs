//! A lowered program: tasks in order, on buffers that have no addresses yet.

use std::ops::{self, Range};
use tensorplan_core::expression::Usage;
use tensorplan_core::kernel::Selection;
use tensorplan_graph::{AlignedBytes, Array};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferId(pub usize);

#[derive(Debug)]
pub struct Buffer {
    pub bytes: usize,
    pub home: Home,
    /// Why it exists, for the report.
    pub reason: String,
}

#[derive(Debug)]
pub enum Home {
    Arena,
    /// It has no memory: the element at each position is that position, as an `i64`.
    Nowhere,
    Constant(Array),
    /// At this offset of the state region.
    State(usize),
    /// The caller's buffer with this index, counting inputs and then outputs.
    External(usize),
}

/// Some bytes of a buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slot {
    pub buffer: BufferId,
    pub range: Range<usize>,
}

/// Targets and starts are indices of tasks.
#[derive(Debug)]
pub enum Task {
    Kernel(Box<KernelTask>),
    SkipUnless {
        condition: Slot,
        target: usize,
    },
    Skip {
        target: usize,
    },
    Loop {
        depth: usize,
    },
    Repeat {
        depth: usize,
        start: usize,
        bound: u32,
        name: String,
    },
}

#[derive(Debug)]
pub struct KernelTask {
    pub selection: Selection,
    pub image: AlignedBytes,
    /// Those whose memory the kernel does not read are [`Slot::NONE`].
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    /// The node that it computes.
    pub name: String,
    /// What it does, in order.
    pub operations: Vec<&'static str>,
    /// The type of each output.
    pub results: Vec<String>,
    pub macs: u64,
}

#[derive(Debug)]
pub struct Schedule {
    pub usage: Usage,
    pub buffers: Vec<Buffer>,
    pub tasks: Vec<Task>,
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    pub initial_state: Vec<u8>,
    /// The constants that folding has made.
    pub folded: Vec<Array>,
}

impl Buffer {
    pub fn constant(&self) -> Option<&Array> {
        if let Home::Constant(array) = &self.home {
            Some(array)
        } else {
            None
        }
    }
}

impl Slot {
    /// No bytes. Every schedule starts with a buffer for this.
    pub const NONE: Self = Self {
        buffer: BufferId(0),
        range: 0..0,
    };
}

impl Schedule {
    pub fn new() -> Self {
        let buffers = vec![Buffer {
            bytes: 0,
            home: Home::Nowhere,
            reason: String::new(),
        }];
        Self {
            usage: Usage::NONE,
            buffers,
            tasks: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            initial_state: Vec::new(),
            folded: Vec::new(),
        }
    }

    /// Has the tasks use `target` in place of a buffer that one after `start` fills, if they no
    /// longer need what `target` holds by then. That spares a loop a copy in each iteration.
    pub fn merge(&mut self, source: &Slot, target: BufferId, start: usize) -> bool {
        let uses = |task: &Task, buffer| task.slots().any(|slot| slot.buffer == buffer);
        let first = self.tasks.iter().position(|task| uses(task, source.buffer));
        let Some(first) =
            first.filter(|&first| first > start && self.is_whole_arena_buffer(source))
        else {
            return false;
        };
        let Task::Kernel(filler) = &self.tasks[first] else {
            return false;
        };
        let is_replaceable = |(index, input): (usize, &Slot)| {
            input.buffer != target
                || filler.selection.needs.in_place.contains(index)
                    && filler.outputs[0] == *source
                    && input.range == source.range
        };
        if !filler.inputs.iter().enumerate().all(is_replaceable)
            || self.tasks[first + 1..]
                .iter()
                .any(|task| uses(task, target))
        {
            return false;
        }
        let slots = self.tasks[first..].iter_mut().flat_map(Task::slots_mut);
        slots
            .filter(|slot| slot.buffer == source.buffer)
            .for_each(|slot| slot.buffer = target);
        true
    }

    /// Whether `slot` is all of a buffer in the arena.
    pub fn is_whole_arena_buffer(&self, slot: &Slot) -> bool {
        let buffer = &self[slot.buffer];
        matches!(buffer.home, Home::Arena) && slot.range == (0..buffer.bytes)
    }
}

impl ops::Index<BufferId> for Schedule {
    type Output = Buffer;

    fn index(&self, buffer: BufferId) -> &Buffer {
        &self.buffers[buffer.0]
    }
}

impl Task {
    /// Everything that the task reads or writes.
    pub fn slots(&self) -> impl Iterator<Item = &Slot> {
        let (first, second): (&[Slot], &[Slot]) = match self {
            Self::Kernel(task) => (&task.inputs, &task.outputs),
            Self::SkipUnless { condition, .. } => (std::slice::from_ref(condition), &[]),
            _ => (&[], &[]),
        };
        first.iter().chain(second)
    }

    fn slots_mut(&mut self) -> impl Iterator<Item = &mut Slot> {
        let (first, second): (&mut [Slot], &mut [Slot]) = match self {
            Self::Kernel(task) => (&mut task.inputs, &mut task.outputs),
            Self::SkipUnless { condition, .. } => (std::slice::from_mut(condition), &mut []),
            _ => (&mut [], &mut []),
        };
        first.iter_mut().chain(second)
    }

    /// The scratch of one worker.
    pub fn scratch_bytes(&self) -> usize {
        match self {
            Self::Kernel(task) => task.selection.needs.scratch_bytes,
            _ => 0,
        }
    }
}
