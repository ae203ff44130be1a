//! Runs expressions over one tile.

use super::frame::{Contents, Frame, Spare, Stage};
use super::space::{Space, Tile};
use crate::dispatch::with_width;
use crate::expression::{Action, Instruction, REGISTERS, ScalarOp};
use crate::kernel::Call;
use crate::kernel::loops::{self, Block, Lane, Loops, Stream};
use crate::{DType, Result};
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
    contents: Contents<'a>,
    register_bytes: usize,
    /// Whether alpha and beta apply to the kernel's result, and not to the output.
    blends_result: bool,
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

    /// What the kernel packed for itself.
    pub fn packed(&self) -> *const u8 {
        self.contents.rest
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
        let (mut values, streamed) = (
            [MaybeUninit::uninit(); REGISTERS],
            Block::rows(self.spare(Spare::Streamed), tile.size[0]),
        );
        // SAFETY: the expression was checked, so it stores a register that holds a value.
        unsafe {
            let operand = |instruction: &Instruction| {
                if instruction.action == Action::Store {
                    streamed
                } else {
                    self.block(instruction.sources[0].into(), tile)
                }
            };
            if self.frame.streams(Stage::Before)
                && L::stream(&self.stream(self.contents.before, tile), operand).is_some()
            {
                return Ok(streamed.address);
            }

            self.evaluate(code, tile, None, &mut values)?;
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
        let operand = |instruction: &Instruction| match (
            instruction.action,
            usize::from(instruction.sources[0]),
            result,
        ) {
            (Action::Store, ..) => self.block(self.frame.inputs(), tile),
            (_, 0, Some(result)) => result,
            (_, input, _) => self.block(
                self.frame.own_inputs() + input - usize::from(result.is_some()),
                tile,
            ),
        };
        // SAFETY: the caller's promise.
        unsafe {
            if L::LANES > 1
                && self.frame.streams(Stage::After)
                && L::stream(&self.stream(self.contents.after, tile), operand).is_some()
            {
                return Ok(());
            }
            self.evaluate(
                self.contents.after,
                tile,
                Some(result),
                &mut [MaybeUninit::uninit(); REGISTERS],
            )
        }
    }

    #[inline(always)]
    fn stream<'c>(&self, code: &'c [Instruction], tile: &Tile) -> Stream<'c> {
        Stream {
            code,
            size: tile.size,
            registers: self.call.scratch,
            register_bytes: self.register_bytes,
            prefetches: self.frame.is_far(),
        }
    }

    #[inline(always)]
    fn register(&self, index: u8) -> *mut u8 {
        self.call
            .scratch
            .wrapping_add(usize::from(index) * self.register_bytes)
    }

    /// `stage` is `None` for the expression before, and else has the kernel's result.
    unsafe fn evaluate(
        &self,
        code: &[Instruction],
        tile: &Tile,
        stage: Option<Option<Block>>,
        values: &mut [MaybeUninit<Lane>; REGISTERS],
    ) -> Result<()> {
        let result = stage.flatten();
        let first_operand = if stage.is_some() {
            self.frame
                .own_inputs()
                .wrapping_sub(result.is_some().into())
        } else {
            0
        };
        for (index, instruction) in code.iter().enumerate() {
            let &Instruction {
                action,
                dtype,
                target,
                sources,
                ..
            } = instruction;
            let (register, operand) = (
                self.register(target),
                first_operand.wrapping_add(sources[0].into()),
            );
            // SAFETY: the expression was checked, so its registers exist and hold values of
            // the right types when they are read. Operands were checked over the whole space.
            unsafe {
                let read = |source: u8| values.get_unchecked(usize::from(source)).assume_init();
                let value = match (action, result) {
                    (Action::Load, Some(result)) if sources[0] == 0 => {
                        self.load_result(result, dtype, tile, register)
                    }
                    (Action::Load, _) => self.load(operand, tile, register),
                    (Action::Position, _) => self.positions(operand, tile, register),
                    (Action::Constant, _) => {
                        splat::<L>(dtype.computed(), instruction.constant.as_ptr(), register)
                    }
                    (Action::Apply, _) => {
                        let last = instruction.op.arity() - 1;
                        let sources = [
                            read(sources[0]),
                            read(sources[last.min(1)]),
                            read(sources[last]),
                        ];
                        self.apply(
                            instruction,
                            &sources,
                            self.destination(instruction, code.get(index + 1), tile),
                            tile,
                        )?
                    }
                    (Action::Store, _) => {
                        self.store(
                            self.frame.inputs() + usize::from(target),
                            read(sources[0]),
                            tile,
                        );
                        continue;
                    }
                };
                values.get_unchecked_mut(usize::from(target)).write(value);
            }
        }
        Ok(())
    }

    /// The output itself, if the next instruction would only copy the value there.
    #[inline(always)]
    fn destination(
        &self,
        instruction: &Instruction,
        next: Option<&Instruction>,
        tile: &Tile,
    ) -> Option<*mut u8> {
        let store = next
            .filter(|next| next.action == Action::Store && next.sources[0] == instruction.target)?;
        let is_simple = !store.dtype.is_narrow_float()
            && self.frame.blend().is_none()
            && tile.elements().is_multiple_of(L::LANES);
        let block = self.block(self.frame.inputs() + usize::from(store.target), tile);
        (is_simple && block.is_dense(tile.size)).then_some(block.address)
    }

    #[inline(always)]
    unsafe fn apply(
        &self,
        instruction: &Instruction,
        sources: &[Lane; 3],
        destination: Option<*mut u8>,
        tile: &Tile,
    ) -> Result<Lane> {
        let is_uniform = sources.iter().all(|source| source.is_uniform);
        let target = destination
            .filter(|_| !is_uniform)
            .unwrap_or(self.register(instruction.target));
        let count = if is_uniform { 1 } else { tile.elements() };
        // SAFETY: as in `evaluate`.
        unsafe {
            loops::apply::<L>(instruction, sources, target, count, self.ahead(tile))?;
            let is_exact = matches!(
                instruction.op,
                ScalarOp::Neg | ScalarOp::Abs | ScalarOp::Max | ScalarOp::Min | ScalarOp::Where
            );
            if instruction.dtype.is_narrow_float() && !is_exact {
                self.round(instruction.dtype, target, target, count);
            }
        }
        Ok(Lane {
            address: target,
            is_uniform,
        })
    }

    /// Rounds `f32` values to a narrow float's precision.
    unsafe fn round(&self, dtype: DType, source: *const u8, target: *mut u8, count: usize) {
        // SAFETY: the staging buffer holds a tile.
        unsafe {
            loops::narrow::<L>(dtype, source, self.spare(Spare::Staging), count);
            loops::widen::<L>(dtype, self.spare(Spare::Staging), target, count);
        }
    }

    #[inline(always)]
    unsafe fn load(&self, operand: usize, tile: &Tile, register: *mut u8) -> Lane {
        let (dtype, block) = (self.frame.dtype(operand), self.block(operand, tile));
        let raw = if dtype.is_narrow_float() {
            self.spare(Spare::Staging)
        } else {
            register
        };
        // SAFETY: as in `evaluate`. An operand is used in place only for whole chunks.
        unsafe {
            let value = if block.is_dense(tile.size) && tile.elements().is_multiple_of(L::LANES) {
                Lane::at(block.address)
            } else if (0..2).all(|axis| tile.size[axis] == 1 || block.strides[axis] == 0) {
                splat::<L>(dtype, block.address, raw)
            } else {
                loops::copy::<L>(
                    dtype.size(),
                    block,
                    Block::rows(raw, tile.size[0]),
                    tile.size,
                );
                Lane::at(raw)
            };
            if !dtype.is_narrow_float() {
                return value;
            }
            loops::widen::<L>(
                dtype,
                value.address,
                register,
                if value.is_uniform { 1 } else { tile.elements() },
            );
            Lane {
                address: register,
                ..value
            }
        }
    }

    unsafe fn load_result(
        &self,
        result: Block,
        dtype: DType,
        tile: &Tile,
        register: *mut u8,
    ) -> Lane {
        let mut value = Lane::at(result.address);
        // SAFETY: as in `evaluate`.
        unsafe {
            if !result.is_dense(tile.size) {
                loops::copy::<L>(
                    dtype.computed().size(),
                    result,
                    Block::rows(register, tile.size[0]),
                    tile.size,
                );
                value = Lane::at(register);
            }
            if self.blends_result {
                value = self.blend(dtype, value, tile, register);
            }
            if dtype.is_narrow_float() {
                self.round(dtype, value.address, register, tile.elements());
                value = Lane::at(register);
            }
        }
        value
    }

    unsafe fn positions(&self, operand: usize, tile: &Tile, register: *mut u8) -> Lane {
        let [column_step, row_step] = [0, 1].map(|axis| self.space.stride(operand, axis) as i64);
        let (corner, [columns, rows]) = (self.space.position(operand, tile), tile.size);
        for row in 0..rows {
            let first = corner.wrapping_add(row_step.wrapping_mul(row as i64));
            for column in 0..columns {
                // SAFETY: the register holds a tile of `i64`.
                unsafe {
                    *register.cast::<i64>().add(row * columns + column) =
                        first.wrapping_add(column_step.wrapping_mul(column as i64))
                };
            }
        }
        Lane::at(register)
    }

    /// `alpha · value + beta · output`, if there is an alpha and a beta.
    unsafe fn blend(&self, dtype: DType, value: Lane, tile: &Tile, target: *mut u8) -> Lane {
        let Some(factors) = self
            .frame
            .blend()
            .filter(|_| self.frame.dtype(self.frame.inputs()).computed() == dtype.computed())
        else {
            return value;
        };
        // SAFETY: the output has the value's computed type. With a zero beta it is not read.
        unsafe {
            let old = (!factors[1].is_zero())
                .then(|| self.load(self.frame.inputs(), tile, self.spare(Spare::Old)));
            loops::blend::<L>(dtype, factors, value, old, target, tile.elements());
        }
        Lane::at(target)
    }

    #[inline(always)]
    unsafe fn store(&self, operand: usize, mut value: Lane, tile: &Tile) {
        let (dtype, output) = (self.frame.dtype(operand), self.block(operand, tile));
        // SAFETY: as in `evaluate`.
        unsafe {
            if !self.blends_result && self.frame.blend().is_some() {
                value = self.blend(dtype, value, tile, self.spare(Spare::Blended));
            }
            if dtype.is_narrow_float() {
                let is_direct = !value.is_uniform
                    && output.is_dense(tile.size)
                    && tile.elements().is_multiple_of(L::LANES);
                let target = if is_direct {
                    output.address
                } else {
                    self.spare(Spare::Staging)
                };
                loops::narrow::<L>(
                    dtype,
                    value.address,
                    target,
                    if value.is_uniform { 1 } else { tile.elements() },
                );
                value.address = target;
            }
            let source = if value.is_uniform {
                [0, 0]
            } else {
                [1, tile.size[0] as isize]
            };
            let source = Block {
                address: value.address.cast_mut(),
                strides: source,
            };
            if source.address != output.address || !output.is_dense(tile.size) {
                loops::copy::<L>(dtype.size(), source, output, tile.size);
            }
        }
    }
}

/// Fills one chunk with an element.
#[inline(always)]
unsafe fn splat<L: Loops>(dtype: DType, element: *const u8, register: *mut u8) -> Lane {
    // SAFETY: the caller has an element there, and a register holds at least a chunk.
    with_width!(L, dtype.size(), W => unsafe {
        let element = element.cast::<W>().read_unaligned();
        // Written as the vector that will read it, so that the store is forwarded.
        L::vectorize(#[inline(always)] move || (0..L::LANES).for_each(|lane| *register.cast::<W>().add(lane) = element));
    });
    Lane {
        address: register,
        is_uniform: true,
    }
}
