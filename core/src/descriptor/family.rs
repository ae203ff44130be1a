//! The list of descriptor families, and what is common to them.

use super::{QuantizedAdd, QuantizedConv, QuantizedPool, QuantizedSoftmax};
use crate::tensor::Layout;
use crate::{ErrorKind, Result};

/// The most inputs and outputs, together, that one operation may have.
pub const MAX_OPERANDS: usize = 16;

/// One operation.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Descriptor {
    /// Copies its input to an output of the same dtype and shape.
    Copy,
    /// See [`QuantizedConv`].
    QuantizedConv(QuantizedConv),
    /// See [`QuantizedAdd`].
    QuantizedAdd(QuantizedAdd),
    /// See [`QuantizedPool`].
    QuantizedPool(QuantizedPool),
    /// See [`QuantizedSoftmax`].
    QuantizedSoftmax(QuantizedSoftmax),
}

impl Descriptor {
    /// The name of the family.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Copy => "copy",
            Self::QuantizedConv(_) => "quantized convolution",
            Self::QuantizedAdd(_) => "quantized add",
            Self::QuantizedPool(_) => "quantized pool",
            Self::QuantizedSoftmax(_) => "quantized softmax",
        }
    }

    /// The number of inputs.
    pub fn inputs(&self) -> usize {
        match self {
            Self::Copy | Self::QuantizedPool(_) | Self::QuantizedSoftmax(_) => 1,
            Self::QuantizedAdd(_) => 2,
            Self::QuantizedConv(conv) => 4 + usize::from(conv.residual.is_some()),
        }
    }

    /// The number of outputs.
    pub fn outputs(&self) -> usize {
        1
    }

    /// Whether kernels of this family follow strides. The operands of the other
    /// families are copied to dense buffers first, where they are not dense.
    pub fn follows_strides(&self) -> bool {
        matches!(self, Self::Copy)
    }

    /// The inputs that a kernel may want to repack before it runs.
    pub fn parameters(&self) -> OperandSet {
        match self {
            Self::QuantizedConv(_) => QuantizedConv::PARAMETERS,
            _ => OperandSet::NONE,
        }
    }

    /// Checks the descriptor's own fields.
    pub fn check_fields(&self) -> Result<()> {
        match self {
            Self::Copy => Ok(()),
            Self::QuantizedConv(conv) => conv.check_fields(),
            Self::QuantizedAdd(add) => add.check_fields(),
            Self::QuantizedPool(pool) => pool.check_fields(),
            Self::QuantizedSoftmax(softmax) => softmax.check_fields(),
        }
    }

    /// Checks the fields, and that `layouts` are operands for this operation.
    pub fn check(&self, layouts: &[Layout<'_>]) -> Result<()> {
        self.check_fields()?;
        let count = self.inputs() + self.outputs();
        ErrorKind::expect_size("number of operands", count, layouts.len())?;
        let (inputs, outputs) = layouts.split_at(self.inputs());
        ErrorKind::InvalidLayout("elements of an output share a position")
            .unless(outputs.iter().all(Layout::is_writable))?;
        match self {
            Self::Copy => {
                ErrorKind::expect_dtype(inputs[0].dtype(), outputs[0].dtype())?;
                expect_shape(inputs[0].shape(), outputs[0].shape())
            }
            Self::QuantizedConv(conv) => conv.check(inputs, outputs[0]),
            Self::QuantizedAdd(_) => QuantizedAdd::check(layouts),
            Self::QuantizedPool(pool) => pool.check(inputs[0], outputs[0]),
            Self::QuantizedSoftmax(_) => QuantizedSoftmax::check(inputs[0], outputs[0]),
        }
    }

    /// The multiply-accumulates that the operation stands for, on checked layouts.
    pub fn macs(&self, layouts: &[Layout<'_>]) -> u64 {
        match (self, layouts) {
            (Self::QuantizedConv(_), [_, weights, .., output]) => {
                let filter: usize = weights.shape()[1..].iter().product();
                (output.elements() as u64).saturating_mul(filter as u64)
            }
            _ => 0,
        }
    }
}

/// Some of an operation's operands, by index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OperandSet(u32);

impl OperandSet {
    /// No operand.
    pub const NONE: Self = Self(0);

    /// This set and one more operand.
    pub const fn with(self, operand: usize) -> Self {
        Self(self.0 | 1 << operand)
    }

    /// Whether the operand is in the set.
    pub const fn contains(self, operand: usize) -> bool {
        self.0 >> operand & 1 == 1
    }

    /// Whether every operand of `other` is in the set.
    pub const fn includes(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

pub(super) fn expect_shape(expected: &[usize], got: &[usize]) -> Result<()> {
    ErrorKind::expect_size("rank", expected.len(), got.len())?;
    let mut sizes = expected.iter().zip(got);
    sizes.try_for_each(|(&expected, &got)| ErrorKind::expect_size("size of an axis", expected, got))
}
