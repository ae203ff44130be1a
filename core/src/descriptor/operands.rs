//! Sets of operands, and the checks that families share.

use crate::expression::Expression;
use crate::tensor::Layout;
use crate::{DType, ErrorKind, Result};

/// The most inputs and outputs, together, that one operation may have.
pub const MAX_OPERANDS: usize = 16;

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

pub(super) fn expect_same_shapes(layouts: &[Layout<'_>]) -> Result<()> {
    layouts
        .iter()
        .try_for_each(|layout| expect_shape(layouts[0].shape(), layout.shape()))
}

pub(super) fn expect_axis(axis: usize, rank: usize) -> Result<()> {
    ErrorKind::InvalidAxis {
        axis: axis as isize,
        rank,
    }
    .unless(axis < rank)
}

pub(super) fn expect_defined(
    operation: &'static str,
    dtype: DType,
    is_defined: bool,
) -> Result<()> {
    ErrorKind::UnsupportedDType { dtype, operation }.unless(is_defined)
}

pub(super) fn dtypes(layouts: &[Layout<'_>]) -> heapless::Vec<DType, MAX_OPERANDS> {
    layouts.iter().map(Layout::dtype).collect()
}

/// Checks the expression that feeds a kernel, and returns the dtype that it gives.
pub(super) fn check_before(before: Expression<'_>, inputs: &[Layout<'_>]) -> Result<DType> {
    ErrorKind::InvalidProblem("the expression before a kernel needs an input")
        .unless(!inputs.is_empty())?;
    expect_same_shapes(inputs)?;
    let dtype = before.first_output().unwrap_or(inputs[0].dtype());
    before.check(Some((&dtypes(inputs), &[dtype])))?;
    Ok(dtype)
}

/// Checks the expression that follows a kernel, whose result is computed as `result`.
/// `operands` are its further inputs and its outputs.
pub(super) fn check_after(
    after: Expression<'_>,
    result: DType,
    operands: &[Layout<'_>],
) -> Result<()> {
    expect_same_shapes(operands)?;
    let (inputs, outputs) = operands.split_at(operands.len() - after.outputs());
    let loaded = if after.is_identity() {
        Some(outputs[0].dtype())
    } else {
        after.first_input()
    };
    let loaded = loaded.ok_or(ErrorKind::InvalidProblem(
        "the expression after a kernel must load its result",
    ))?;
    ErrorKind::DTypeMismatch {
        expected: result,
        got: loaded,
    }
    .unless(loaded.computed() == result.computed())?;
    let inputs: heapless::Vec<_, MAX_OPERANDS> =
        [loaded].into_iter().chain(dtypes(inputs)).collect();
    after.check(Some((&inputs, &dtypes(outputs))))
}
