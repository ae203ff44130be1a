//! Matrix products, and attention.

use super::MAX_OPERANDS;
use super::operands::{check_after, expect_defined, expect_shape};
use crate::expression::Expression;
use crate::tensor::{Layout, LayoutBuf};
use crate::{DType, ErrorKind, Result};

/// The dtype that products of `dtype` are summed in: `f32` for the narrow floats, `i32`
/// for integers of under 32 bits, and else itself.
pub const fn accumulator(dtype: DType) -> DType {
    if dtype.is_integer() && dtype.size() < 4 {
        DType::I32
    } else {
        dtype.computed()
    }
}

/// The dtype of the sums for two factors, which may differ only as narrow integers.
pub(super) fn check_factors(operation: &'static str, left: DType, right: DType) -> Result<DType> {
    expect_defined(operation, left, left != DType::Bool)?;
    let are_narrow = [left, right]
        .iter()
        .all(|dtype| dtype.is_integer() && dtype.size() < 4);
    ErrorKind::DTypeMismatch {
        expected: left,
        got: right,
    }
    .unless(left == right || are_narrow)?;
    Ok(accumulator(left))
}

/// A layout's leading axes, and its last two.
fn matrices<'a>(layout: &Layout<'a>) -> Result<(&'a [usize], [usize; 2])> {
    let split = layout
        .shape()
        .split_last_chunk()
        .map(|(batch, &matrix)| (batch, matrix));
    split.ok_or(ErrorKind::InvalidProblem("a matrix needs at least two axes").into())
}

/// `D = after(alpha·A·B + beta·C)`, where `C` is what the output held.
///
/// `A` is `[…, m, k]`, `B` is `[…, k, n]`, and the operands of `after` are `[…, m, n]`.
/// Strides express any mix of row- and column-major order with leading dimensions.
/// [`ExpressionBuf::bias_and_activation`](crate::expression::ExpressionBuf::bias_and_activation)
/// makes the usual epilogues. Sums are of the [`accumulator`] dtype.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gemm<'a> {
    /// The epilogue.
    pub after: Expression<'a>,
}

impl Gemm<'_> {
    /// The product alone.
    pub const PLAIN: Self = Self {
        after: Expression::IDENTITY,
    };

    pub(super) fn check(&self, factors: &[Layout<'_>], rest: &[Layout<'_>]) -> Result<()> {
        let sums = check_factors("matmul", factors[0].dtype(), factors[1].dtype())?;
        let [
            (batch, [rows, depth]),
            (right_batch, [right_depth, columns]),
            (result_batch, result),
        ] = [
            matrices(&factors[0])?,
            matrices(&factors[1])?,
            matrices(&rest[0])?,
        ];
        ErrorKind::expect_size("rows of the right factor", depth, right_depth)?;
        expect_shape(batch, right_batch)?;
        expect_shape(batch, result_batch)?;
        expect_shape(&[rows, columns], &result)?;
        check_after(self.after, sums, rest)
    }
}

/// Several [`Gemm`]s, each with sizes of its own. The operands are dense vectors, and each
/// group says where its matrices lie in them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GroupedGemm<'a> {
    /// The products, which are done in order.
    pub groups: &'a [GemmGroup<'a>],
    /// The epilogue of each.
    pub after: Expression<'a>,
}

/// One matrix layout for each operand of a [`GroupedGemm`], within that operand.
pub type GemmGroup<'a> = &'a [LayoutBuf<2>];

impl GroupedGemm<'_> {
    pub(super) fn check(&self, vectors: &[Layout<'_>]) -> Result<()> {
        let are_vectors = vectors
            .iter()
            .all(|vector| vector.rank() == 1 && vector.is_dense() && vector.offset() == 0);
        ErrorKind::InvalidLayout("the operands of a grouped product must be whole, dense vectors")
            .unless(are_vectors)?;
        self.groups.iter().try_for_each(|group| {
            ErrorKind::expect_size("matrices of a group", vectors.len(), group.len())?;
            let matrices: heapless::Vec<_, MAX_OPERANDS> =
                group.iter().map(LayoutBuf::layout).collect();
            for (matrix, vector) in matrices.iter().zip(vectors) {
                ErrorKind::expect_dtype(vector.dtype(), matrix.dtype())?;
                let (needed, got) = (matrix.reach().end, vector.elements());
                ErrorKind::BufferTooSmall { needed, got }.unless(needed <= got)?;
            }
            super::Descriptor::Gemm(Gemm { after: self.after }).check(&matrices)
        })
    }
}

/// `softmax(scale · Q·Kᵀ + mask) · V`, a block of scores at a time.
///
/// `Q` is `[…, queries, depth]`, `K` is `[…, keys, depth]`, `V` is `[…, keys, width]`, and
/// the mask is `[…, queries, keys]`. A boolean mask is true where a key takes part; any
/// other has the dtype of `Q` or of its sums, and is added. For grouped heads, broadcast `K` and `V`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention<'a> {
    /// The factor of the scores.
    pub scale: f64,
    /// Whether the fourth input is a mask.
    pub has_mask: bool,
    /// Whether query `i` sees only the keys up to `i`.
    pub is_causal: bool,
    /// Whether a query that sees no key gives NaN, as a plain softmax does, and not zeros.
    pub blind_gives_nan: bool,
    /// Whether weights that are NaN count as zeros.
    pub clears_nan: bool,
    /// Takes the results, `[…, queries, width]`, to the outputs.
    pub after: Expression<'a>,
}

impl Attention<'_> {
    pub(super) fn check(&self, inputs: &[Layout<'_>], rest: &[Layout<'_>]) -> Result<()> {
        let dtype = inputs[0].dtype();
        expect_defined("attention", dtype, dtype.is_float())?;
        let ((batch, [queries, depth]), (_, [keys, width])) =
            (matrices(&inputs[0])?, matrices(&inputs[2])?);
        let expected = [
            [queries, depth],
            [keys, depth],
            [keys, width],
            [queries, keys],
        ];
        for (index, (operand, expected)) in inputs
            .iter()
            .zip(expected)
            .chain([(&rest[0], [queries, width])])
            .enumerate()
        {
            let (own_batch, matrix) = matrices(operand)?;
            expect_shape(batch, own_batch)?;
            expect_shape(&expected, &matrix)?;
            if index < inputs.len()
                && !(index == 3 && [DType::Bool, dtype.computed()].contains(&operand.dtype()))
            {
                ErrorKind::expect_dtype(dtype, operand.dtype())?;
            }
        }
        check_after(self.after, dtype, rest)
    }
}
