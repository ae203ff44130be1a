//! Float arithmetic that stays in registers.

use super::Block;
use crate::expression::ScalarOp;
use bytemuck::{CheckedBitPattern, NoUninit};

/// What a [`Link`] does with the accumulator and its operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, CheckedBitPattern, NoUninit)]
#[repr(u8)]
#[allow(missing_docs)]
pub enum Step {
    Load,
    Store,
    Add,
    Sub,
    /// This and the others of two words have the accumulator on the right.
    SubFrom,
    Mul,
    Div,
    DivInto,
    Max,
    MaxWith,
    Min,
    MinWith,
    Square,
    Neg,
    Abs,
    Sqrt,
    /// The link's `op`, which is one of [`Step::FUNCTIONS`].
    Function,
}

impl Step {
    /// The functions of `f32` that a chain may call.
    pub const FUNCTIONS: [ScalarOp; 7] = {
        use ScalarOp::*;
        [Exp, Log, Tanh, Erf, Sigmoid, Gelu, Silu]
    };

    /// The steps for when the accumulator is the left operand, and for when it is the right.
    pub(in crate::kernel) fn of(op: ScalarOp) -> Option<[Self; 2]> {
        Some(match op {
            ScalarOp::Add => [Self::Add; 2],
            ScalarOp::Sub => [Self::Sub, Self::SubFrom],
            ScalarOp::Mul => [Self::Mul; 2],
            ScalarOp::Div => [Self::Div, Self::DivInto],
            // The order decides between the two zeros.
            ScalarOp::Max => [Self::Max, Self::MaxWith],
            ScalarOp::Min => [Self::Min, Self::MinWith],
            ScalarOp::Neg => [Self::Neg; 2],
            ScalarOp::Abs => [Self::Abs; 2],
            ScalarOp::Sqrt => [Self::Sqrt; 2],
            _ if Self::FUNCTIONS.contains(&op) => [Self::Function; 2],
            _ => return None,
        })
    }
}

/// One step of a [`Chain`], with its operand.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    /// What it does.
    pub step: Step,
    /// The function, if it calls one.
    pub op: ScalarOp,
    /// Whether the operand has one element for a whole row. Otherwise its columns are adjacent.
    pub is_uniform: bool,
    /// Whether the operand is scratch, in which a strip is whole vectors and its rows adjoin.
    pub is_spill: bool,
    /// Whether the operand is too large to be in any cache.
    pub prefetches: bool,
    /// Where each strip of the operand starts.
    pub operand: Block,
}

/// An expression over one tile. A *strip* of a row stays in registers as an accumulator, and each
/// link combines it with one operand.
#[derive(Clone, Copy, Debug)]
pub struct Chain<'a> {
    /// The first is a load.
    pub links: &'a [Link],
    /// The columns and the rows.
    pub size: [usize; 2],
    /// A total for each row, to which the accumulator's last values are added.
    pub totals: Option<*mut u8>,
}

impl Chain<'_> {
    /// The most elements that a spill may take.
    pub const LONGEST_STRIP: usize = 256;
}

/// The usual end of a layer, which is done while its sums are still in registers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Finish {
    /// These are added in turn, as a bias and a residual are. Their columns are adjacent.
    pub addends: [Option<Block>; 2],
    /// Then the maximum with the first element is taken, and the minimum with the second.
    pub bounds: [Option<*const u8>; 2],
    /// With a slope and an offset, it is `slope · x + offset` that is bounded, and `x` is then
    /// multiplied by that, as in a hard swish. Both bounds are present.
    pub gate: Option<[*const u8; 2]>,
}

impl Finish {
    /// The same from another corner.
    #[inline]
    pub fn from(self, corner: [usize; 2], element_bytes: usize) -> Self {
        let moved = |addend: Option<Block>| Some(addend?.from(corner, element_bytes));
        Self {
            addends: self.addends.map(moved),
            ..self
        }
    }
}
