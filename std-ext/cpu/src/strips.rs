//! Plain float arithmetic, a strip of vectors at a time.
//!
//! The core's evaluator makes a pass over the tile for each operation, and for cheap ones
//! the loads and stores cost more than the work. Here a strip stays in registers as an
//! accumulator, and each *link* combines it with one operand.
#![allow(unsafe_code)]

use crate::arch::{Isa, load, store};
use fearless_simd::prelude::*;
use std::mem::MaybeUninit;
use tensorplan_core::DType;
use tensorplan_core::expression::{Action, Expression, Instruction, REGISTERS, ScalarOp};
use tensorplan_core::kernel::loops::{Block, Stream};

const MAX_INSTRUCTIONS: usize = 48;
/// The most vectors of a strip.
const LONGEST: usize = 16;
/// How far ahead of a strip its operands are prefetched.
const PREFETCH_BYTES: usize = 3072;

/// What a link does with the accumulator and its operand.
#[derive(Clone, Copy)]
enum Step {
    Load,
    Store,
    Add,
    Sub,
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
}

impl Step {
    /// The steps for when the accumulator is the left operand, and for when it is the right.
    fn of(op: ScalarOp) -> Option<[Self; 2]> {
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
            _ => return None,
        })
    }
}

/// Where an operand's strips are. Strides are in elements.
#[derive(Clone, Copy)]
struct Place {
    block: Block,
    /// Whether all the elements of a strip are one.
    is_uniform: bool,
    prefetches: bool,
}

impl Place {
    fn fixed(address: *const u8, is_uniform: bool) -> Self {
        Self {
            block: Block {
                address: address.cast_mut(),
                strides: [0; 2],
            },
            is_uniform,
            prefetches: false,
        }
    }
}

type Links = heapless::Vec<(Step, Place), { 3 * MAX_INSTRUCTIONS }>;

pub fn takes(code: &[Instruction]) -> bool {
    let is_plain = |instruction: &Instruction| {
        instruction.dtype == code[0].dtype
            && (instruction.action != Action::Apply || Step::of(instruction.op).is_some())
    };
    (3..=MAX_INSTRUCTIONS).contains(&code.len())
        && matches!(code[0].dtype, DType::F32 | DType::F64)
        && code.iter().all(is_plain)
        && Expression(code).outputs() == 1
}

/// Whether the value that `code[0]` gives is needed in any way but as the next accumulator.
#[inline(always)]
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

/// The links for a checked expression, and the tile's size with its rows joined if they can be.
#[inline(always)]
fn link(
    stream: &Stream<'_>,
    operand: impl Fn(&Instruction) -> Block,
    links: &mut Links,
) -> Option<[usize; 2]> {
    let (mut places, mut held, mut is_dense) =
        ([MaybeUninit::<Place>::uninit(); REGISTERS], None, true);
    for (
        index,
        instruction @ &Instruction {
            action,
            op,
            target,
            sources,
            ..
        },
    ) in stream.code.iter().enumerate()
    {
        // SAFETY: a register that is read and is not the accumulator has been given a place.
        let place = |source: u8| unsafe { places[usize::from(source)].assume_init() };
        let mut outside = || {
            let block = operand(instruction);
            is_dense &=
                block.strides == [0; 2] || block.strides[0] == 1 && block.is_dense(stream.size);
            (block.strides[0] == 1 || block.strides[0] == 0 && action == Action::Load).then_some(
                Place {
                    block,
                    is_uniform: block.strides[0] == 0,
                    prefetches: stream.prefetches && block.strides[0] == 1,
                },
            )
        };
        let [left, right] = [
            sources[0],
            sources[if action == Action::Apply {
                op.arity() - 1
            } else {
                0
            }],
        ];
        if matches!(action, Action::Apply | Action::Store)
            && held != Some(left)
            && held != Some(right)
        {
            links.push((Step::Load, place(left))).ok()?;
            held = Some(left);
        }
        let given = match action {
            Action::Store => {
                links.push((Step::Store, outside()?)).ok()?;
                continue;
            }
            Action::Apply => {
                let (is_right, spill) = (
                    held != Some(left),
                    Place::fixed(
                        stream
                            .registers
                            .wrapping_add(usize::from(target) * stream.register_bytes),
                        false,
                    ),
                );
                let link = match Step::of(op)?[usize::from(is_right)] {
                    Step::Mul if left == right => (Step::Square, spill),
                    step => (
                        step,
                        if op.arity() == 1 {
                            spill
                        } else {
                            place(if is_right { left } else { right })
                        },
                    ),
                };
                links.push(link).ok()?;
                if must_spill(&stream.code[index..]) {
                    links.push((Step::Store, spill)).ok()?;
                }
                spill
            }
            Action::Constant => Place::fixed(instruction.constant.as_ptr(), true),
            _ => outside()?,
        };
        places[usize::from(target)].write(given);
        held = if action == Action::Apply {
            Some(target)
        } else {
            held.filter(|&held| held != target)
        };
    }
    Some(if is_dense {
        [stream.size[0] * stream.size[1], 1]
    } else {
        stream.size
    })
}

/// Evaluates the tile; or else does nothing, and gives `None`.
#[inline(always)]
pub unsafe fn run<S: Isa, V: SimdFloat<S>>(
    simd: S,
    stream: &Stream<'_>,
    operand: impl Fn(&Instruction) -> Block,
) -> Option<()> {
    let mut links = Links::new();
    let size = link(stream, operand, &mut links)?;
    // A row's last strip overlaps the one before, which must not have replaced its input.
    let output = links.last()?.1.block.address;
    let replaces_input = || {
        links[..links.len() - 1]
            .iter()
            .any(|(_, place)| place.block.address == output)
    };
    // SAFETY: the caller's operands hold the tile, and a register holds a row of it.
    (size[0].is_multiple_of(V::LEN) || size[0] > V::LEN && !replaces_input())
        .then(|| unsafe { rows::<S, V>(simd, &links, size) })
}

unsafe fn rows<S: Isa, V: SimdFloat<S>>(
    simd: S,
    links: &[(Step, Place)],
    [columns, rows]: [usize; 2],
) {
    simd.vectorize(
        #[inline(always)]
        move || {
            for row in 0..rows {
                let mut column = 0;
                while column < columns {
                    // SAFETY: each strip lies within the row.
                    column += unsafe {
                        match (columns - column) / V::LEN {
                            LONGEST.. if S::TILE_VECTORS == 4 => {
                                strip::<S, V, LONGEST>(simd, links, [column, row])
                            }
                            8.. => strip::<S, V, 8>(simd, links, [column, row]),
                            3.. => strip::<S, V, 3>(simd, links, [column, row]),
                            _ => strip::<S, V, 1>(simd, links, [column.min(columns - V::LEN), row]),
                        }
                    };
                }
            }
        },
    );
}

/// Takes one strip through all the links, and returns its length.
#[inline(always)]
unsafe fn strip<S: Isa, V: SimdFloat<S>, const N: usize>(
    simd: S,
    links: &[(Step, Place)],
    corner: [usize; 2],
) -> usize {
    let mut strip = [V::from_bytes(V::ByteVector::splat(simd, 0)); N];
    for &(
        step,
        Place {
            block,
            is_uniform,
            prefetches,
        },
    ) in links
    {
        let address = block
            .from(corner, size_of::<V::Element>())
            .address
            .cast::<V::Element>();
        if prefetches {
            (0..(N * size_of::<V>()).div_ceil(64)).for_each(|line| {
                S::prefetch(
                    address
                        .cast::<u8>()
                        .wrapping_add(PREFETCH_BYTES + 64 * line),
                )
            });
        }
        macro_rules! each {
            (|$own:ident| $result:expr) => {
                for $own in &mut strip {
                    *$own = $result;
                }
            };
            (|$own:pat_param, $other:ident| $result:expr) => {
                if is_uniform {
                    // SAFETY: the place holds the element.
                    let $other = V::splat(simd, unsafe { address.read_unaligned() });
                    for vector in &mut strip {
                        let $own = *vector;
                        *vector = $result;
                    }
                } else {
                    for (index, vector) in strip.iter_mut().enumerate() {
                        // SAFETY: the place holds the strip.
                        let ($own, $other) = (*vector, unsafe {
                            load::<S, V>(simd, address.add(index * V::LEN))
                        });
                        *vector = $result;
                    }
                }
            };
        }
        match step {
            Step::Load => each!(|_, y| y),
            Step::Add => each!(|x, y| x + y),
            Step::Sub => each!(|x, y| x - y),
            Step::SubFrom => each!(|x, y| y - x),
            Step::Mul => each!(|x, y| x * y),
            Step::Div => each!(|x, y| x / y),
            Step::DivInto => each!(|x, y| y / x),
            Step::Max => each!(|x, y| choose(x.simd_gt(y), x, y)),
            Step::MaxWith => each!(|x, y| choose(y.simd_gt(x), y, x)),
            Step::Min => each!(|x, y| choose(y.simd_gt(x), x, y)),
            Step::MinWith => each!(|x, y| choose(x.simd_gt(y), y, x)),
            Step::Square => each!(|x| *x * *x),
            Step::Neg => each!(|x| -*x),
            Step::Abs => each!(|x| x.abs()),
            Step::Sqrt => each!(|x| x.sqrt()),
            Step::Store => {
                for (index, &vector) in strip.iter().enumerate() {
                    // SAFETY: the place has room for the strip.
                    unsafe { store(vector, address.add(index * V::LEN)) };
                }
            }
        }
    }
    N * V::LEN
}

/// `left` where it wins or is NaN, and else `right`.
#[inline(always)]
fn choose<S: Isa, V: SimdFloat<S>>(left_wins: V::Mask, left: V, right: V) -> V {
    (left_wins | left.simd_ne(left)).select(left, right)
}
