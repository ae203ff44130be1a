//! Runs an expression over one tile, in a pass for each instruction.

use super::evaluator::Evaluator;
use super::frame::{Spare, Stage};
use super::space::Tile;
use crate::dispatch::with_width;
use crate::expression::{Action, Instruction, REGISTERS, ScalarOp};
use crate::kernel::loops::{self, Block, Lane, Loops, NARROW, WIDEN};
use crate::{DType, Result};
use core::mem::MaybeUninit;

impl<L: Loops> Evaluator<'_, L> {
    /// Leaves each register's last value in `values`. The stage before is not stored.
    pub unsafe fn evaluate(
        &self,
        stage: Stage,
        tile: &Tile,
        result: Option<Block>,
        values: &mut [MaybeUninit<Lane>; REGISTERS],
    ) -> Result<()> {
        let code = self.contents.code(stage);
        let code = &code[..code.len() - usize::from(stage == Stage::Before)];
        for (index, instruction) in code.iter().enumerate() {
            let &Instruction {
                action,
                dtype,
                target,
                sources,
                ..
            } = instruction;
            let (register, operand) = (self.register(target), self.operand(stage, sources[0]));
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
            loops::change_width::<L, NARROW>(dtype, source, self.spare(Spare::Staging), count);
            loops::change_width::<L, WIDEN>(dtype, self.spare(Spare::Staging), target, count);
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
            loops::change_width::<L, WIDEN>(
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
                loops::change_width::<L, NARROW>(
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
