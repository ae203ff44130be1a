//! What is particular to each tile kernel, and the one [`Kernel`] that wraps them all.

use super::evaluator::Evaluator;
use super::frame::{Contents, Frame};
use super::packing::Constant;
use super::space::AxisList;
use crate::Result;
use crate::expression::Expression;
use crate::kernel::loops::Loops;
use crate::kernel::{Call, Kernel, Needs, Problem, Room};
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

    /// The needs beyond the frame's packed bytes and scratch.
    fn needs<L: Loops>(&self) -> Needs;

    /// Fills as many bytes as [`Needs::repacked`] states.
    unsafe fn repack<L: Loops>(&self, _weights: &Constant<'_>, _packed: *mut u8) {}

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

    fn select(problem: &Problem<'_>) -> Option<Self> {
        Some(Self(W::plan::<L>(problem)?.0, PhantomData))
    }

    fn needs(&self) -> Needs {
        let (frame, needs) = (self.0.frame(), self.0.needs::<L>());
        Needs {
            packed_bytes: frame.packed_bytes(),
            scratch_bytes: needs
                .scratch_bytes
                .saturating_add(frame.scratch_bytes::<L>()),
            ..needs
        }
    }

    fn pack(&mut self, problem: &Problem<'_>, _: &[&[u8]], packed: &mut [u8]) {
        let (_, axes) = W::plan::<L>(problem).expect("the problem was selected");
        self.0.frame().pack::<L>(
            problem,
            &axes,
            |operand, axis| self.0.stride(problem, operand, axis),
            packed,
        );
    }

    fn repack(&self, problem: &Problem<'_>, value: &[u8], packed: &mut [u8]) {
        let Some(repacked) = self.0.needs::<L>().repacked else {
            return;
        };
        let is_own = Self::select(problem)
            .is_some_and(|own| bytemuck::bytes_of(&own) == bytemuck::bytes_of(self));
        assert!(
            is_own
                && L::is_available()
                && packed.len() == repacked.bytes
                && packed.as_ptr().addr().is_multiple_of(8)
        );
        // SAFETY: the header is that of the problem, whose weights and packed bytes these are.
        unsafe {
            self.0.repack::<L>(
                &Constant::new(problem.layouts[repacked.input], value),
                packed.as_mut_ptr(),
            )
        }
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
        let repacked = self.0.needs::<L>().repacked;
        let fits = |(operand, room): (usize, &Room)| {
            if let Some(repacked) = repacked.filter(|repacked| repacked.input == operand) {
                return room.bytes >= repacked.bytes && room.alignment >= 8;
            }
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
