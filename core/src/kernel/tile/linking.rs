//! Plans the [chain](crate::kernel::loops::Chain) for an expression.

use crate::expression::{Action, Expression, Instruction, REGISTERS, ScalarOp};
use crate::kernel::loops::{Loops, Step};
use crate::{DType, Scalar};
use bytemuck::{CheckedBitPattern, NoUninit};

const MAX_INSTRUCTIONS: usize = 48;
pub const MAX_LINKS: usize = 64;

/// The kinds of operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, CheckedBitPattern, NoUninit)]
#[repr(u8)]
pub enum Place {
    Input,
    Output,
    /// Holds one strip.
    Register,
    /// That of the instruction with this index.
    Constant,
}

/// A link whose operand has no address yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub struct PlannedLink {
    pub step: Step,
    pub op: ScalarOp,
    pub place: Place,
    pub index: u8,
}

pub type PlannedLinks = heapless::Vec<PlannedLink, MAX_LINKS>;

/// The links for a checked expression, or none if it does not make a chain.
pub fn link<L: Loops>(code: &[Instruction]) -> PlannedLinks {
    // With no NaN among the constants, a bound takes one comparison.
    let is_plain = |instruction: &Instruction| {
        instruction.dtype == code[0].dtype
            && !Scalar::read(instruction.dtype, &instruction.constant)
                .real()
                .is_nan()
            && (instruction.dtype == DType::F32 || !Step::FUNCTIONS.contains(&instruction.op))
    };
    let is_candidate = L::CHAINS
        && (3..=MAX_INSTRUCTIONS).contains(&code.len())
        && matches!(code[0].dtype, DType::F32 | DType::F64)
        && code.iter().all(is_plain)
        && Expression(code).outputs() == 1;
    is_candidate
        .then(|| try_link(code))
        .flatten()
        .unwrap_or_default()
}

fn try_link(code: &[Instruction]) -> Option<PlannedLinks> {
    let (mut links, mut places, mut held) =
        (PlannedLinks::new(), [(Place::Register, 0); REGISTERS], None);
    for (
        index,
        &Instruction {
            action,
            op,
            target,
            sources,
            ..
        },
    ) in code.iter().enumerate()
    {
        let mut push = |step, (place, index)| {
            links
                .push(PlannedLink {
                    step,
                    op,
                    place,
                    index,
                })
                .ok()
        };
        let place = |register: u8| places[usize::from(register)];
        let (left, right) = (
            sources[0],
            sources[if action == Action::Apply {
                op.arity() - 1
            } else {
                0
            }],
        );
        if matches!(action, Action::Apply | Action::Store)
            && held != Some(left)
            && held != Some(right)
        {
            push(Step::Load, place(left))?;
            held = Some(left);
        }
        places[usize::from(target)] = match action {
            Action::Store => {
                push(Step::Store, (Place::Output, 0))?;
                continue;
            }
            Action::Apply => {
                let (is_right, spill) = (held != Some(left), (Place::Register, target));
                match Step::of(op)?[usize::from(is_right)] {
                    Step::Mul if left == right => push(Step::Square, spill),
                    step if op.arity() == 1 => push(step, spill),
                    step => push(step, place(if is_right { left } else { right })),
                }?;
                if must_spill(&code[index..]) {
                    push(Step::Store, spill)?;
                }
                spill
            }
            Action::Constant => (Place::Constant, index as u8),
            Action::Load => (Place::Input, left),
            Action::Position => return None,
        };
        held = if action == Action::Apply {
            Some(target)
        } else {
            held.filter(|&held| held != target)
        };
    }
    Some(links)
}

/// Whether the value that `code[0]` gives is needed in any way but as the next accumulator.
fn must_spill(code: &[Instruction]) -> bool {
    let (register, mut is_next) = (code[0].target, true);
    for later in &code[1..] {
        let reads = match later.action {
            Action::Apply => later.sources[..later.op.arity()]
                .iter()
                .filter(|&&source| source == register)
                .count(),
            Action::Store => usize::from(later.sources[0] == register),
            _ => 0,
        };
        if reads
            > if is_next {
                1 + usize::from(later.op == ScalarOp::Mul)
            } else {
                0
            }
        {
            return true;
        }
        if later.action != Action::Store && later.target == register {
            break;
        }
        is_next &= !matches!(later.action, Action::Apply | Action::Store);
    }
    false
}
