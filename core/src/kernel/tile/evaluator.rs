//! Runs expressions over one tile.

use super::chains::Sink;
use super::frame::{Contents, Frame, Spare, Stage};
use super::space::{Space, Tile};
use crate::Result;
use crate::expression::{Action, Instruction, REGISTERS};
use crate::kernel::Call;
use crate::kernel::loops::{self, Block, Loops};
use core::cell::Cell;
use core::marker::PhantomData;
use core::mem::MaybeUninit;

/// The expressions of one kernel call.
///
/// A value is a tile's elements in row-major order, in its computed type. It lies in its
/// register, or, where an operand is already in that form, in the operand itself.
pub struct Evaluator<'a, L> {
    pub frame: &'a Frame,
    pub space: Space<'a>,
    pub call: &'a Call<'a>,
    pub contents: Contents<'a>,
    register_bytes: usize,
    /// Whether alpha and beta apply to the kernel's result, and not to the output.
    pub blends_result: bool,
    /// The axis along which one tile follows another, if they do not span it.
    heading: usize,
    /// The operand whose turn it is to be prefetched.
    turn: Cell<usize>,
    loops: PhantomData<L>,
}

impl<'a, L: Loops> Evaluator<'a, L> {
    /// `call` must be for a kernel with this frame, which has accepted it.
    #[inline(always)]
    pub unsafe fn new(
        frame: &'a Frame,
        call: &'a Call<'a>,
        blends_result: bool,
        heading: usize,
    ) -> Self {
        // SAFETY: the caller's promise.
        let contents = unsafe { frame.contents(call.packed) };
        Self {
            frame,
            space: contents.space,
            call,
            contents,
            register_bytes: frame.register_bytes::<L>(),
            blends_result,
            heading,
            turn: Cell::new(0),
            loops: PhantomData,
        }
    }

    /// The operand that is an input of a stage. The kernel's result has none.
    #[inline(always)]
    pub fn operand(&self, stage: Stage, input: u8) -> usize {
        match stage {
            Stage::Before => input.into(),
            Stage::After => (self.frame.own_inputs() + usize::from(input))
                .wrapping_sub(self.frame.has_result().into()),
        }
    }

    #[inline(always)]
    pub fn spare(&self, spare: Spare) -> *mut u8 {
        self.call
            .scratch
            .wrapping_add(self.frame.spare_offset::<L>(spare))
    }

    /// The scratch that follows the registers and spares.
    pub fn own_scratch(&self) -> *mut u8 {
        self.call
            .scratch
            .wrapping_add(self.frame.scratch_bytes::<L>())
    }

    /// An operand's part of a tile.
    #[inline(always)]
    pub fn block(&self, operand: usize, tile: &Tile) -> Block {
        self.space.block(
            operand,
            self.call.operands[operand],
            self.frame.dtype(operand),
            tile,
        )
    }

    /// Where the next tile of some operand probably lies. Each pass over a tile prefetches
    /// another operand, so that memory is busy during the passes that stay in the cache.
    #[inline(always)]
    pub fn ahead(&self, tile: &Tile) -> *const u8 {
        if L::LANES == 1 || !self.frame.prefetches() {
            return self.call.scratch;
        }
        let operand = self.turn.get();
        self.turn.set(if operand + 1 < self.frame.operands() {
            operand + 1
        } else {
            0
        });
        let (block, bytes) = (self.block(operand, tile), self.frame.dtype(operand).size());
        let descends = self.heading == 1 || tile.size[0] == self.space.size(0);
        let next = block.from(
            if descends {
                [0, tile.size[1]]
            } else {
                [tile.size[0], 0]
            },
            bytes,
        );
        if block.is_dense(tile.size) {
            next.address
        } else {
            self.call.scratch
        }
    }

    /// The output's part of a tile, if the kernel's result goes there unchanged.
    #[inline(always)]
    pub fn plain_output(&self, tile: &Tile) -> Option<Block> {
        let output = self.frame.inputs();
        let is_plain = matches!(
            self.contents.after,
            [
                Instruction {
                    action: Action::Load,
                    ..
                },
                _
            ]
        ) && self.frame.blend().is_none();
        (is_plain && !(self.frame.has_result() && self.frame.dtype(output).is_narrow_float()))
            .then(|| self.block(output, tile))
    }

    /// The values that the expression before gives. Rows that are shorter than a chunk may be
    /// read to a whole one, and so may all rows if that is asked for.
    pub unsafe fn before(&self, tile: &Tile, with_slack: bool) -> Result<*const u8> {
        let Some((store, code)) = self.contents.before.split_last() else {
            return Ok(self.spare(Spare::Work));
        };
        let may_stay =
            tile.size[0].is_multiple_of(L::LANES) || !with_slack && tile.size[0] > L::LANES;
        if let [
            Instruction {
                action: Action::Load,
                dtype,
                sources,
                ..
            },
        ] = code
            && may_stay
            && !dtype.is_narrow_float()
        {
            let block = self.block(sources[0].into(), tile);
            if block.is_dense(tile.size) {
                return Ok(block.address);
            }
        }
        let (mut values, chained) = (
            [MaybeUninit::uninit(); REGISTERS],
            self.spare(Spare::Chained),
        );
        // SAFETY: the expression was checked, so it stores a register that holds a value.
        unsafe {
            if self
                .chain(Stage::Before, tile, None, || {
                    Sink::Store(Block::rows(chained, tile.size[0]))
                })
                .is_some()
            {
                return Ok(chained);
            }
            self.evaluate(Stage::Before, tile, None, &mut values)?;
            let (value, register) = (
                values[usize::from(store.sources[0])].assume_init(),
                self.register(store.sources[0]),
            );
            if value.is_uniform || value.address != register && !may_stay {
                let source = Block {
                    address: value.address.cast_mut(),
                    strides: [(!value.is_uniform).into(), 0],
                };
                loops::copy::<L>(
                    store.dtype.computed().size(),
                    source,
                    Block::rows(register, 0),
                    [tile.elements(), 1],
                );
                return Ok(register);
            }
            Ok(value.address)
        }
    }

    /// Runs the expression after, and stores its outputs. `result` is the kernel's own,
    /// with slack for whole chunks; a map has none.
    #[inline(always)]
    pub unsafe fn after(&self, tile: &Tile, result: Option<Block>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.after_links(tile, result.map(|result| (result, 0))) }
    }

    /// The same, for a result that has been through some links of the expression's chain.
    pub unsafe fn after_links(&self, tile: &Tile, result: Option<(Block, usize)>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if self
                .chain(Stage::After, tile, result, || {
                    Sink::Store(self.block(self.frame.inputs(), tile))
                })
                .is_some()
            {
                return Ok(());
            }
            self.evaluate(
                Stage::After,
                tile,
                result.map(|(result, _)| result),
                &mut [MaybeUninit::uninit(); REGISTERS],
            )
        }
    }

    #[inline(always)]
    pub fn register(&self, index: u8) -> *mut u8 {
        self.call
            .scratch
            .wrapping_add(usize::from(index) * self.register_bytes)
    }
}
