//! What every kernel provides, and what it is given.

use crate::descriptor::{Descriptor, OperandSet};
use crate::tensor::Layout;
use crate::{Result, Scalar};
use bytemuck::{CheckedBitPattern, NoUninit};
use core::ops::Range;

/// One way to compute some descriptors.
///
/// The implementing type is the header of the kernel's *image*: constant bytes
/// that hold the header and then whatever the kernel packs. Headers have the same
/// layout on every machine, because a host writes them for a microcontroller.
///
/// # Safety
///
/// For any header, packed bytes and rooms that [`accepts`](Self::accepts) approves,
/// with as many packed bytes as [`needs`](Self::needs) states, [`run`](Self::run)
/// must stay within those rooms and its scratch. It must write only to its scratch
/// and to parts of its outputs that belong to its range alone.
pub unsafe trait Kernel: NoUninit + CheckedBitPattern {
    /// The path by which generated Rust names this type. Generated modules call their
    /// [`Loops`](super::loops::Loops) `Loops`.
    const PATH: &'static str;

    /// The packed bytes start at a multiple of this within the image.
    const PACKED_ALIGNMENT: usize = 8;

    /// The header for a checked problem, or `None` if this kernel cannot do it.
    fn select(problem: &Problem<'_>) -> Option<Self>;

    /// What it takes to run. Called only on a selected or accepted header.
    fn needs(&self) -> Needs;

    /// Fills `packed`, which starts zeroed. `values` has the bytes of each of the
    /// problem's inputs that [`Needs::absorbed`] names.
    fn pack(&mut self, _problem: &Problem<'_>, _values: &[&[u8]], _packed: &mut [u8]) {}

    /// Fills `packed`, which starts zeroed, from the bytes of the input that [`Needs::repacked`] names.
    fn repack(&self, _problem: &Problem<'_>, _value: &[u8], _packed: &mut [u8]) {}

    /// Whether it is safe to run on operands of these sizes. Nothing about the
    /// header or the packed bytes can be assumed.
    fn accepts(&self, packed: &[u8], inputs: &[Room], outputs: &[Room]) -> bool;

    /// Computes the units of work in `range`. Ranges may be run in any order, or
    /// at once, and the result does not depend on how the extent was divided.
    ///
    /// # Safety
    ///
    /// `call` must point to memory that this header accepts, and `range` must be a
    /// non-empty part of the extent. Outputs and scratch may overlap nothing,
    /// except as [`Needs::in_place`] allows.
    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()>;
}

/// An operation on particular operands.
#[derive(Clone, Copy, Debug)]
pub struct Problem<'a> {
    /// What to compute.
    pub descriptor: &'a Descriptor<'a>,
    /// The inputs, then the outputs. The descriptor [takes](Descriptor::takes) each as it
    /// is, and no output is empty.
    pub layouts: &'a [Layout<'a>],
    /// The inputs whose values are known before the run, and so can be packed.
    pub frozen: OperandSet,
    /// `alpha` and `beta`, unless they are one and zero. Only for a descriptor that
    /// [blends](Descriptor::blends).
    pub blend: Option<[Scalar; 2]>,
}

/// What a kernel takes to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    /// The bytes of the image that follow the header.
    pub packed_bytes: usize,
    /// The scratch of one worker, which will be aligned to 8 bytes.
    pub scratch_bytes: usize,
    /// The number of units that the work divides into.
    pub extent: usize,
    /// A rough count of the instructions for all units, to decide on threads.
    pub cost: usize,
    /// The problem's inputs that are packed into the image. In a call they have no memory.
    pub absorbed: OperandSet,
    /// A frozen input that is packed apart from the image. A call has the packed bytes in its place.
    pub repacked: Option<Repacked>,
    /// The inputs that the first output may replace exactly.
    pub in_place: OperandSet,
}

/// Weights in a kernel's own order, which plans for inputs of other sizes can share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Repacked {
    /// Which of the problem's inputs they are.
    pub input: usize,
    /// Their length.
    pub bytes: usize,
    /// With the kernel and the input, less any leading axes that it repeats along, this decides the bytes.
    pub format: u64,
}

/// The memory that an operand has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Room {
    /// Its length.
    pub bytes: usize,
    /// A power of two that divides its address.
    pub alignment: usize,
}

impl Room {
    /// Whether `count` values of `T` fit, aligned.
    pub fn holds<T>(&self, count: usize) -> bool {
        self.alignment >= align_of::<T>() && self.bytes / size_of::<T>() >= count
    }
}

/// The addresses for one run of a kernel. They are not slices, since an output
/// may overlap an input, and other threads may be writing other parts of it.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// The packed part of the image.
    pub packed: *const u8,
    /// The start of each operand's [reach](Layout::reach): inputs, then outputs.
    pub operands: &'a [*mut u8],
    /// This worker's scratch, with any contents.
    pub scratch: *mut u8,
}

impl Call<'_> {
    /// The address of an operand.
    ///
    /// # Safety
    ///
    /// The call must have that operand.
    #[inline(always)]
    pub unsafe fn operand<T>(&self, index: usize) -> *mut T {
        // SAFETY: the caller's promise.
        unsafe { self.operands.get_unchecked(index).cast() }
    }
}
