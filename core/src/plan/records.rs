//! The records of a plan. They have the same layout on every machine.

use bytemuck::{Pod, Zeroable};
use core::ops::Range;

/// How deeply loops may nest.
pub const MAX_LOOP_DEPTH: usize = 8;

/// One of the blocks of memory that a plan runs on. After the three named ones come
/// the inputs and then the outputs that the caller keeps outside the arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Region(pub u64);

impl Region {
    /// Kernel images and constant tensors. Read-only.
    pub const CONSTANTS: Self = Self(0);
    /// Intermediate tensors and scratch. Nothing in it outlives a run, so models
    /// that do not run at the same time may share it.
    pub const ARENA: Self = Self(1);
    /// What one run leaves for the next.
    pub const STATE: Self = Self(2);

    /// The region of the caller's buffer `index`, counting inputs and then outputs.
    pub const fn external(index: usize) -> Self {
        Self(3 + index as u64)
    }

    /// The position in a table of regions.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// A range of bytes in a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Place {
    pub region: Region,
    pub offset: u64,
    pub bytes: u64,
}

impl Place {
    /// `bytes` bytes from `offset` on.
    pub const fn new(region: Region, offset: usize, bytes: usize) -> Self {
        Self {
            region,
            offset: offset as u64,
            bytes: bytes as u64,
        }
    }

    /// The bytes within the region.
    pub const fn range(&self) -> Range<usize> {
        self.offset as usize..(self.offset + self.bytes) as usize
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.range(), other.range());
        self.region == other.region && ours.start.max(theirs.start) < ours.end.min(theirs.end)
    }
}

/// What a step does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Opcode(pub u16);

impl Opcode {
    /// Runs a kernel. Its places are the image, the scratch, the inputs and the outputs.
    pub const KERNEL: Self = Self(0);
    /// Skips forward to `target` if the byte at its one place is zero.
    pub const SKIP_UNLESS: Self = Self(1);
    /// Skips forward to `target`.
    pub const SKIP: Self = Self(2);
    /// Opens a loop, and clears the counter for its depth.
    pub const LOOP: Self = Self(3);
    /// Closes a loop by going back to `target`, the step after its opening. The run
    /// fails if that happens more than `extent` times.
    pub const REPEAT: Self = Self(4);
}

/// One instruction of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Step {
    /// What it does.
    pub opcode: Opcode,
    /// An index into the plan's kernels, or a loop's depth.
    pub index: u16,
    /// The number of the kernel's inputs.
    pub inputs: u16,
    /// The number of the kernel's outputs.
    pub outputs: u16,
    /// Where its places start in the plan's pool.
    pub first_place: u32,
    /// The step to go to.
    pub target: u32,
    /// The kernel's units of work, or a loop's bound.
    pub extent: u64,
    /// A rough count of the kernel's instructions.
    pub cost: u64,
}

impl Step {
    /// A step with no kernel.
    pub const fn control(opcode: Opcode) -> Self {
        Self {
            opcode,
            index: 0,
            inputs: 0,
            outputs: 0,
            first_place: 0,
            target: 0,
            extent: 0,
            cost: 0,
        }
    }

    /// Its range of the plan's places.
    pub fn places(&self) -> Range<usize> {
        let count = match self.opcode {
            Opcode::KERNEL => 2 + usize::from(self.inputs) + usize::from(self.outputs),
            Opcode::SKIP_UNLESS => 1,
            _ => 0,
        };
        let first = self.first_place as usize;
        first..first.saturating_add(count)
    }
}
