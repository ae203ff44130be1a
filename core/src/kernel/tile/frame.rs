//! The part of a header that all tile kernels share, and the packed bytes that it describes.

use super::linking::{PlannedLink, link};
use super::space::{Axis, STILL, Space};
use crate::descriptor::{Descriptor, MAX_OPERANDS, Reduction};
use crate::expression::{Expression, Instruction, REGISTERS};
use crate::kernel::Problem;
use crate::kernel::loops::{Chain, Loops};
use crate::tensor::Layout;
use crate::{DType, Scalar};
use bytemuck::{Pod, Zeroable};

/// The most elements of a tile.
const MAX_TILE: usize = 1 << 16;

/// The buffers that follow an expression's registers. Each holds a tile.
#[derive(Clone, Copy)]
pub enum Spare {
    /// Narrow floats on their way in or out.
    Staging,
    /// What an output held, and the blend with it.
    Old,
    Blended,
    /// What the expression before gives, if it is a chain.
    Chained,
    /// For the kernel's own use, as are the rest.
    Work,
    Results,
    Totals,
    Others,
}

const SPARES: usize = 8;

/// The two expressions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Before,
    After,
}

/// The bits of a frame's flags.
const BLENDS: u8 = 1;
const PREFETCHES: u8 = 2;
const IS_FAR: u8 = 4;

/// An operand of up to this size is taken to be in a near cache already.
const CACHED_BYTES: usize = 128 * 1024;
/// A larger one is taken to be in no cache.
const FAR_BYTES: usize = 4 << 20;

/// The packed bytes are the space, the expression before the kernel's own work, and the
/// one after it, and the links of each that is a chain. A map has only the second expression.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Frame {
    /// The real and imaginary parts of alpha and beta.
    blend: [[f64; 2]; 2],
    lengths: [u32; 2],
    link_counts: [u32; 2],
    /// The most columns and rows of a tile.
    tile: [u32; 2],
    dtypes: [u8; MAX_OPERANDS],
    rank: u8,
    inputs: u8,
    outputs: u8,
    /// The inputs that do not belong to the expression after.
    own_inputs: u8,
    registers: u8,
    /// The bytes of the widest value.
    width: u8,
    flags: u8,
    /// Whether input 0 of the expression after is the kernel's result.
    has_result: u8,
}

/// A frame's packed bytes.
#[derive(Clone, Copy)]
pub struct Contents<'a> {
    pub space: Space<'a>,
    pub before: &'a [Instruction],
    pub after: &'a [Instruction],
    links: [&'a [PlannedLink]; 2],
}

impl<'a> Contents<'a> {
    #[inline(always)]
    pub fn code(&self, stage: Stage) -> &'a [Instruction] {
        [self.before, self.after][stage as usize]
    }

    /// None if the expression is no chain.
    #[inline(always)]
    pub fn links(&self, stage: Stage) -> &'a [PlannedLink] {
        self.links[stage as usize]
    }
}

/// The two expressions, if the descriptor has them.
fn expressions<'a>(problem: &Problem<'a>) -> [Option<Expression<'a>>; 2] {
    match *problem.descriptor {
        Descriptor::Map(expression) => [None, Some(expression)],
        descriptor => [descriptor.before(), descriptor.after()],
    }
}

/// The bytes of the widest value of a problem.
pub fn widest(problem: &Problem<'_>) -> usize {
    let instructions = expressions(problem)
        .into_iter()
        .flatten()
        .flat_map(|expression| expression.0);
    let read = problem.layouts.iter().enumerate().filter(|&(operand, _)| {
        operand >= problem.descriptor.inputs() || problem.descriptor.reads(operand)
    });
    let dtypes = instructions
        .map(|instruction| instruction.dtype)
        .chain(read.map(|(_, layout)| layout.dtype()));
    dtypes
        .map(|dtype| dtype.computed().size())
        .max()
        .unwrap_or(1)
}

/// The bytes of one value of a tile. Without passes for its expressions, a tile has fewer
/// values to keep in the cache, and can be larger.
pub fn tile_bytes<L: Loops>(problem: &Problem<'_>) -> usize {
    let [before, after] = expressions(problem)
        .map(|expression| expression.map_or(&[][..], |expression| expression.0));
    let is_light = |code: &[Instruction]| code.len() <= 2 || !link::<L>(code).is_empty();
    // The larger size is for values that go through no buffer at all.
    let factor = match problem.descriptor {
        _ if L::LANES == 1 || !is_light(before) => 1,
        Descriptor::Reduce(reduce) if reduce.reduction == Reduction::Sum && !reduce.in_order => 16,
        Descriptor::Reduce(_) => 4,
        _ if !is_light(after) => 1,
        Descriptor::Normalize(_)
            if before.len() <= 2
                && after.len() <= 2
                && problem.layouts.iter().all(Layout::is_dense) =>
        {
            16
        }
        _ => 4,
    };
    factor * L::TILE_BYTES
}

impl Frame {
    /// `least_width` is the size of any values that the kernel keeps in spare buffers.
    pub fn new<L: Loops>(
        problem: &Problem<'_>,
        rank: usize,
        tile: [usize; 2],
        least_width: usize,
    ) -> Self {
        let (descriptor, expressions) = (problem.descriptor, expressions(problem));
        let mut dtypes = [0; MAX_OPERANDS];
        dtypes
            .iter_mut()
            .zip(problem.layouts)
            .for_each(|(code, layout)| *code = layout.dtype() as u8);
        let largest = problem
            .layouts
            .iter()
            .map(|layout| layout.byte_reach().len())
            .max()
            .unwrap_or(0);
        let flags = [
            (problem.blend.is_some(), BLENDS),
            (largest > CACHED_BYTES, PREFETCHES),
            (largest > FAR_BYTES, IS_FAR),
        ];
        let is_map = matches!(descriptor, Descriptor::Map(_));
        Self {
            blend: problem.blend.map_or([[0.0; 2]; 2], |pair| {
                pair.map(|factor| [factor.real(), factor.imaginary()])
            }),
            lengths: expressions.map(|expression| {
                expression.map_or(0, |expression| expression.0.len().max(2) as u32)
            }),
            link_counts: expressions.map(|expression| {
                expression
                    .filter(|_| problem.blend.is_none())
                    .map_or(0, |expression| link::<L>(expression.0).len() as u32)
            }),
            tile: tile.map(|size| size.max(1) as u32),
            dtypes,
            rank: rank as u8,
            inputs: descriptor.inputs() as u8,
            outputs: descriptor.outputs() as u8,
            own_inputs: if is_map {
                0
            } else {
                descriptor.own_inputs() as u8
            },
            registers: expressions
                .into_iter()
                .flatten()
                .map(Expression::registers)
                .max()
                .unwrap_or(0) as u8,
            width: widest(problem).max(least_width) as u8,
            flags: flags
                .into_iter()
                .filter_map(|(is_set, flag)| is_set.then_some(flag))
                .sum(),
            has_result: (!is_map).into(),
        }
    }

    /// Writes the space, the expressions and their links.
    pub fn pack<L: Loops>(
        &self,
        problem: &Problem<'_>,
        axes: &[Axis],
        stride: impl Fn(usize, usize) -> isize,
        packed: &mut [u8],
    ) {
        let (words, mut code) = packed.split_at_mut(8 * Space::words(axes.len(), self.operands()));
        let streams = problem
            .layouts
            .iter()
            .enumerate()
            .flat_map(|(operand, layout)| {
                let stride = &stride;
                // Positions count from where the layout does, not from the memory that it reaches.
                let is_read = operand >= self.inputs() || problem.descriptor.reads(operand);
                let offset = if is_read {
                    layout.offset_in_reach()
                } else {
                    layout.offset()
                };
                let strides = axes.iter().map(move |axis| {
                    if axis.name == STILL {
                        0
                    } else {
                        stride(operand, axis.name.into()) as i64
                    }
                });
                [offset as i64].into_iter().chain(strides)
            });
        let values = axes.iter().map(|axis| axis.size as i64).chain(streams);
        words
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(values)
            .for_each(|(word, value)| *word = value.to_ne_bytes());

        let mut append = |bytes: &[u8]| {
            code.split_off_mut(..bytes.len())
                .unwrap_or_default()
                .copy_from_slice(bytes)
        };
        for (expression, dtype) in expressions(problem)
            .into_iter()
            .zip([self.dtype(0), self.dtype(self.inputs())])
        {
            let Some(expression) = expression else {
                continue;
            };
            let identity = [
                Instruction::load(0, 0, dtype),
                Instruction::store(0, 0, dtype),
            ];
            let bytes: &[u8] = bytemuck::cast_slice(if expression.is_identity() {
                &identity
            } else {
                expression.0
            });
            append(bytes);
        }
        for (expression, _) in expressions(problem)
            .into_iter()
            .zip(self.link_counts)
            .filter(|&(_, count)| count > 0)
        {
            append(bytemuck::cast_slice(&link::<L>(
                expression.map_or(&[], |expression| expression.0),
            )));
        }
    }

    pub fn packed_bytes(&self) -> usize {
        let links = self.link_counts[0] as usize + self.link_counts[1] as usize;
        (8 * Space::words(self.rank.into(), self.operands())
            + self.instructions() * size_of::<Instruction>()
            + links * size_of::<PlannedLink>())
        .next_multiple_of(8)
    }

    /// The contents, if the frame and its expressions are sound.
    pub fn check<'a, L: Loops>(&self, packed: &'a [u8]) -> Option<Contents<'a>> {
        let tile = (self.tile[0] as usize).checked_mul(self.tile[1] as usize)?;
        let counts_fit =
            self.operands() <= MAX_OPERANDS && self.own_inputs <= self.inputs && self.outputs > 0;
        (counts_fit
            && (1..=MAX_TILE).contains(&tile)
            && usize::from(self.registers) <= REGISTERS
            && self.width <= 16)
            .then_some(())?;
        let (words, code) =
            packed.split_at_checked(8 * Space::words(self.rank.into(), self.operands()))?;
        let length = (self.lengths[0] as usize).checked_add(self.lengths[1] as usize)?;
        let (code, links) = code.split_at_checked(length.checked_mul(size_of::<Instruction>())?)?;
        let code: &[Instruction] = bytemuck::checked::try_cast_slice(code).ok()?;
        let counts = self
            .link_counts
            .map(|count| (count as usize).saturating_mul(size_of::<PlannedLink>()));
        let (first, rest) = links.split_at_checked(counts[0])?;
        let [first, second] = [first, rest.get(..counts[1])?]
            .map(|links| bytemuck::checked::try_cast_slice(links).ok());
        let links = [first?, second?];
        let (before, after) = code.split_at(self.lengths[0] as usize);
        let space = Space {
            rank: self.rank.into(),
            words: bytemuck::try_cast_slice(words).ok()?,
        };

        let dtypes: [DType; MAX_OPERANDS] = core::array::from_fn(|operand| self.dtype(operand));
        let (own, later) = dtypes[..self.inputs()].split_at(self.own_inputs.into());
        let result = Expression(after)
            .first_input()
            .filter(|_| self.has_result());
        let later: heapless::Vec<_, MAX_OPERANDS> =
            result.into_iter().chain(later.iter().copied()).collect();
        let checks = |code, inputs, outputs| {
            Expression(code).check(Some((inputs, outputs))).is_ok()
                && Expression(code).registers() <= self.registers.into()
        };
        let given = Expression(before).first_output();
        let is_sound = space.is_sound()
            && (before.is_empty() || checks(before, own, given.as_slice()))
            && (after.is_empty()
                || checks(after, &later, &dtypes[self.inputs()..self.operands()])
                    && result.is_some() == self.has_result())
            && code
                .iter()
                .all(|instruction| instruction.dtype.computed().size() <= self.width());
        let is_linked = |(links, code): (&&[PlannedLink], _)| {
            links.is_empty() || self.blend().is_none() && **links == *link::<L>(code)
        };
        (is_sound && links.iter().zip([before, after]).all(is_linked)).then_some(Contents {
            space,
            before,
            after,
            links,
        })
    }

    /// Whether the kernel has this many inputs of its own, and gives results of `dtype` to the expression after.
    pub fn gives(&self, contents: &Contents<'_>, own_inputs: usize, dtype: DType) -> bool {
        (self.own_inputs(), self.has_result(), contents.before.len()) == (own_inputs, true, 0)
            && Expression(contents.after)
                .first_input()
                .map(DType::computed)
                == Some(dtype)
    }

    /// # Safety
    ///
    /// [`Self::check`] must have passed on the bytes at `packed`.
    #[inline(always)]
    pub unsafe fn contents<'a>(&self, packed: *const u8) -> Contents<'a> {
        let (words, [before, after]) = (
            Space::words(self.rank.into(), self.operands()),
            self.lengths.map(|length| length as usize),
        );
        // SAFETY: the caller's promise.
        unsafe {
            let code = packed.add(8 * words).cast::<Instruction>();
            let (links, [first, second]) = (
                code.add(before + after).cast::<PlannedLink>(),
                self.link_counts.map(|count| count as usize),
            );
            Contents {
                space: Space {
                    rank: self.rank.into(),
                    words: core::slice::from_raw_parts(packed.cast(), words),
                },
                before: core::slice::from_raw_parts(code, before),
                after: core::slice::from_raw_parts(code.add(before), after),
                links: [
                    core::slice::from_raw_parts(links, first),
                    core::slice::from_raw_parts(links.add(first), second),
                ],
            }
        }
    }

    #[inline]
    pub fn inputs(&self) -> usize {
        self.inputs.into()
    }

    #[inline]
    pub fn own_inputs(&self) -> usize {
        self.own_inputs.into()
    }

    #[inline]
    pub fn operands(&self) -> usize {
        self.inputs() + usize::from(self.outputs)
    }

    #[inline(always)]
    pub fn dtype(&self, operand: usize) -> DType {
        DType::ALL[usize::from(self.dtypes[operand % MAX_OPERANDS]).min(DType::ALL.len() - 1)]
    }

    #[inline]
    pub fn has_result(&self) -> bool {
        self.has_result != 0
    }

    #[inline]
    pub fn is_far(&self) -> bool {
        self.flags & IS_FAR != 0
    }

    #[inline]
    pub fn prefetches(&self) -> bool {
        self.flags & PREFETCHES != 0
    }

    #[inline]
    pub fn width(&self) -> usize {
        self.width.into()
    }

    #[inline]
    pub fn tile(&self) -> [usize; 2] {
        self.tile.map(|size| size as usize)
    }

    /// The instructions that each element goes through.
    pub fn instructions(&self) -> usize {
        self.lengths[0] as usize + self.lengths[1] as usize
    }

    #[inline]
    pub fn blend(&self) -> Option<[Scalar; 2]> {
        (self.flags & BLENDS != 0).then(|| {
            self.blend
                .map(|[real, imaginary]| Scalar::Complex(real, imaginary))
        })
    }

    /// The bytes of one register or spare, with slack for whole chunks.
    #[inline(always)]
    pub fn register_bytes<L: Loops>(&self) -> usize {
        let [columns, rows] = self.tile();
        ((columns * rows + 2 * L::LANES).max(if L::CHAINS { Chain::LONGEST_STRIP } else { 0 })
            * self.width())
        .next_multiple_of(if L::LANES > 1 { 64 } else { 8 })
    }

    /// The offset of a spare in scratch.
    #[inline(always)]
    pub fn spare_offset<L: Loops>(&self, spare: Spare) -> usize {
        (usize::from(self.registers) + spare as usize) * self.register_bytes::<L>()
    }

    /// The scratch of the registers and spares. A kernel's own follows it.
    #[inline]
    pub fn scratch_bytes<L: Loops>(&self) -> usize {
        (usize::from(self.registers) + SPARES) * self.register_bytes::<L>()
    }
}
