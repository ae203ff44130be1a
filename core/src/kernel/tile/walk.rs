//! What is particular to each tile kernel, and the one [`Kernel`] that wraps them all.

use super::evaluator::Evaluator;
use super::frame::{Contents, Frame};
use super::space::AxisList;
use super::{attention, conv, gemm, indexing, map, normalize, pool, reduce};
use crate::Result;
use crate::expression::Expression;
use crate::kernel::loops::Loops;
use crate::kernel::{Call, Kernel, KernelEntry, Needs, Problem, Room};
use bytemuck::{CheckedBitPattern, NoUninit};
use core::{marker::PhantomData, ops::Range};

/// The sizes and strides of the axes that an operand has outside the space.
pub type FurtherAxes = heapless::Vec<[i64; 2], 4>;

/// The header of a tile kernel, and its way through the space.
pub trait Walk: NoUninit + CheckedBitPattern {
    const PATH: &'static str;
    /// Whether alpha and beta apply to the result, before the expression after it.
    const BLENDS_RESULT: bool = false;

    /// The header and the axes for a problem of this family.
    fn plan<L: Loops>(problem: &Problem<'_>) -> Option<(Self, AxisList)>;

    /// An operand's stride along the axis of this name.
    fn stride(&self, problem: &Problem<'_>, operand: usize, axis: usize) -> isize {
        problem.layouts[operand].strides()[axis]
    }

    fn frame(&self) -> &Frame;

    /// The needs beyond the frame's own packed bytes and scratch.
    fn needs<L: Loops>(&self) -> Needs;

    /// Fills the packed bytes that follow the frame's.
    fn pack<L: Loops>(&self, _problem: &Problem<'_>, _values: &[&[u8]], _packed: &mut [u8]) {}

    /// Whether the header agrees with the frame's checked contents.
    fn is_sound<L: Loops>(&self, contents: &Contents<'_>) -> bool;

    /// `None` for one of the kernel's own inputs that is never read.
    fn further_axes(&self, _operand: usize) -> Option<FurtherAxes> {
        Some(FurtherAxes::new())
    }

    /// Whether the outputs stay still along an axis, which one unit of work then covers.
    fn reduces(&self, _axis: usize) -> bool {
        false
    }

    /// The axis of the space along which a unit of work goes from tile to tile.
    fn heading(&self) -> usize {
        0
    }

    /// Whether the outputs need no place for each index, since there is one unit of work.
    fn is_serial(&self) -> bool {
        false
    }

    /// Any condition on the outputs that the space does not express.
    fn suits(&self, _outputs: &[Room]) -> bool {
        true
    }

    unsafe fn run<L: Loops>(&self, evaluator: &Evaluator<'_, L>, range: Range<usize>)
    -> Result<()>;
}

/// The kernel that walks as `W` does, with the loops `L`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Tiled<L, W>(W, PhantomData<L>);

// SAFETY: it is a `W` and nothing else.
unsafe impl<L: Loops, W: Walk> NoUninit for Tiled<L, W> {}

// SAFETY: as for `NoUninit`.
unsafe impl<L: Loops, W: Walk> CheckedBitPattern for Tiled<L, W> {
    type Bits = W::Bits;

    fn is_valid_bit_pattern(bits: &W::Bits) -> bool {
        W::is_valid_bit_pattern(bits)
    }
}

// SAFETY: `accepts` checks the expressions, bounds every operand that is read over the
// whole space, and gives each unit of work its own part of the outputs.
unsafe impl<L: Loops, W: Walk> Kernel for Tiled<L, W> {
    const PATH: &'static str = W::PATH;
    const PACKED_ALIGNMENT: usize = 64;

    fn select(problem: &Problem<'_>) -> Option<Self> {
        Some(Self(W::plan::<L>(problem)?.0, PhantomData))
    }

    fn needs(&self) -> Needs {
        let (frame, needs) = (self.0.frame(), self.0.needs::<L>());
        Needs {
            packed_bytes: needs.packed_bytes.saturating_add(frame.packed_bytes()),
            scratch_bytes: needs
                .scratch_bytes
                .saturating_add(frame.scratch_bytes::<L>()),
            ..needs
        }
    }

    fn pack(&mut self, problem: &Problem<'_>, values: &[&[u8]], packed: &mut [u8]) {
        let (_, axes) = W::plan::<L>(problem).expect("the problem was selected");
        let rest = self.0.frame().pack(
            problem,
            &axes,
            |operand, axis| self.0.stride(problem, operand, axis),
            packed,
        );
        self.0.pack::<L>(problem, values, rest);
    }

    fn accepts(&self, packed: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        let frame = self.0.frame();
        let has_operands =
            inputs.len() == frame.inputs() && inputs.len() + outputs.len() == frame.operands();
        let Some(contents) = frame
            .check::<L>(packed)
            .filter(|contents| has_operands && L::is_available() && self.0.is_sound::<L>(contents))
        else {
            return false;
        };
        let is_read = |operand: usize| match operand.checked_sub(frame.own_inputs()) {
            None => {
                contents.before.is_empty() || Expression(contents.before).loaded().contains(operand)
            }
            Some(later) => {
                operand >= frame.inputs()
                    || Expression(contents.after)
                        .loaded()
                        .contains(later + usize::from(frame.has_result()))
            }
        };
        let fits = |(operand, room): (usize, &Room)| {
            let further = self.0.further_axes(operand).filter(|_| is_read(operand));
            further.is_none_or(|further| {
                contents
                    .space
                    .fits(operand, frame.dtype(operand), room, &further)
            })
        };
        let is_writable = |output| {
            self.0.is_serial()
                || contents
                    .space
                    .is_writable(output, |axis| self.0.reduces(axis))
        };
        inputs.iter().chain(outputs).enumerate().all(fits)
            && (frame.inputs()..frame.operands()).all(is_writable)
            && self.0.suits(outputs)
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        // SAFETY: the header was accepted for this call.
        unsafe {
            self.0.run(
                &Evaluator::<L>::new(self.0.frame(), call, W::BLENDS_RESULT, self.0.heading()),
                range,
            )
        }
    }
}

/// Maps and copies.
pub type Map<L> = Tiled<L, map::Map>;
/// Reductions and scans.
pub type Reduce<L> = Tiled<L, reduce::Reduce>;
/// Softmax and the norms.
pub type Normalize<L> = Tiled<L, normalize::Normalize>;
/// Matrix products.
pub type Gemm<L> = Tiled<L, gemm::Gemm>;
/// Convolutions.
pub type Conv<L> = Tiled<L, conv::Conv>;
/// Pools.
pub type Pool<L> = Tiled<L, pool::Pool>;
/// Attention.
pub type Attention<L> = Tiled<L, attention::Attention>;
/// Gathers and scatters.
pub type Indexing<L> = Tiled<L, indexing::Indexing>;

/// Every tile kernel with the loops `L`, in the order of [`Family`](crate::expression::Family).
pub const fn kernels<L: Loops>() -> [KernelEntry; 9] {
    [
        KernelEntry::of::<Map<L>>(),
        KernelEntry::of::<Reduce<L>>(),
        KernelEntry::of::<Normalize<L>>(),
        KernelEntry::of::<Gemm<L>>(),
        KernelEntry::of::<Conv<L>>(),
        KernelEntry::of::<Pool<L>>(),
        KernelEntry::of::<Attention<L>>(),
        KernelEntry::of::<Indexing<L>>(),
        KernelEntry::of::<super::Sort<L>>(),
    ]
}
