//! Writes expressions by hand, in a fixed buffer.

use super::{Expression, Instruction, REGISTERS, ScalarOp};
use crate::{DType, ErrorKind, Result, Scalar};

/// An expression of up to `CAPACITY` instructions. Each value takes a register of its
/// own, so there can be up to [`REGISTERS`].
///
/// ```
/// use tensorplan_core::expression::{ExpressionBuf, ScalarOp};
/// use tensorplan_core::DType;
///
/// // y = max(x, 0)
/// let mut relu = ExpressionBuf::<4>::default();
/// let (x, zero) = (relu.load(0, DType::F32)?, relu.constant(0.0, DType::F32)?);
/// let y = relu.apply(ScalarOp::Max, &[x, zero])?;
/// relu.store(y)?;
/// assert_eq!(relu.expression().inputs(), 1);
/// # Ok::<(), tensorplan_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ExpressionBuf<const CAPACITY: usize> {
    instructions: heapless::Vec<Instruction, CAPACITY>,
    registers: u8,
    outputs: u8,
}

/// A value of an [`ExpressionBuf`].
#[derive(Clone, Copy, Debug)]
pub struct Value {
    register: u8,
    dtype: DType,
}

/// What follows the bias of a matrix product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Activation {
    None,
    Relu,
    Gelu,
    Silu,
}

impl<const CAPACITY: usize> ExpressionBuf<CAPACITY> {
    /// The epilogue `activation(product + bias)`, where the bias is input 1. Narrow floats
    /// are rounded once, at the end. It takes up to 8 instructions.
    pub fn bias_and_activation(dtype: DType, activation: Activation) -> Result<Self> {
        let (mut epilogue, computed) = (Self::default(), dtype.computed());
        let (product, bias) = (epilogue.load(0, computed)?, epilogue.load(1, dtype)?);
        let bias = epilogue.cast(bias, computed)?;
        let sum = epilogue.apply(ScalarOp::Add, &[product, bias])?;
        let result = match activation {
            Activation::None => sum,
            Activation::Relu => {
                let zero = epilogue.constant(0, computed)?;
                epilogue.apply(ScalarOp::Max, &[sum, zero])?
            }
            Activation::Gelu => epilogue.apply(ScalarOp::Gelu, &[sum])?,
            Activation::Silu => epilogue.apply(ScalarOp::Silu, &[sum])?,
        };
        let result = epilogue.cast(result, dtype)?;
        epilogue.store(result)?;
        Ok(epilogue)
    }

    /// The element of an input.
    pub fn load(&mut self, input: u8, dtype: DType) -> Result<Value> {
        self.define(Instruction::load(self.registers, input, dtype))
    }

    /// The position of an input's element.
    pub fn position(&mut self, input: u8) -> Result<Value> {
        self.define(Instruction::position(self.registers, input))
    }

    /// A constant.
    pub fn constant(&mut self, value: impl Into<Scalar>, dtype: DType) -> Result<Value> {
        self.define(Instruction::constant(self.registers, value.into(), dtype))
    }

    /// An operation.
    pub fn apply(&mut self, op: ScalarOp, operands: &[Value]) -> Result<Value> {
        ErrorKind::expect_size("number of operands", op.arity(), operands.len())?;
        let padded = [0, 1, 2].map(|index| operands[index.min(operands.len() - 1)]);
        let dtype = op.result(
            &padded.map(|operand| operand.dtype)[..op.arity()],
            padded[2].dtype,
        )?;
        self.define(Instruction::apply(
            self.registers,
            op,
            padded.map(|operand| operand.register),
            [dtype, padded[2].dtype],
        ))
    }

    /// `value` as another dtype.
    pub fn cast(&mut self, value: Value, dtype: DType) -> Result<Value> {
        if value.dtype == dtype {
            return Ok(value);
        }
        self.define(Instruction::apply(
            self.registers,
            ScalarOp::Cast,
            [value.register; 3],
            [dtype, value.dtype],
        ))
    }

    /// Makes `value` the next output.
    pub fn store(&mut self, value: Value) -> Result<()> {
        self.push(Instruction::store(
            self.outputs,
            value.register,
            value.dtype,
        ))?;
        self.outputs = self.outputs.saturating_add(1);
        Ok(())
    }

    /// The form that descriptors take.
    pub fn expression(&self) -> Expression<'_> {
        Expression(&self.instructions)
    }

    fn define(&mut self, instruction: Instruction) -> Result<Value> {
        ErrorKind::Unsupported("an expression of more values than registers")
            .unless(usize::from(self.registers) < REGISTERS)?;
        self.push(instruction)?;
        self.registers += 1;
        Ok(Value {
            register: instruction.target,
            dtype: instruction.dtype,
        })
    }

    fn push(&mut self, instruction: Instruction) -> Result<()> {
        let full = ErrorKind::BufferTooSmall {
            needed: CAPACITY + 1,
            got: CAPACITY,
        };
        self.instructions.push(instruction).map_err(|_| full.into())
    }
}
