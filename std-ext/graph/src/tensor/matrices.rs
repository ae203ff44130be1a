//! Products, triangles and diagonals, of the matrices in a tensor's last two axes.

use super::Tensor;
use super::views::broadcast_shape;
use crate::ir::Op;
use crate::{Dim, Result};
use tensorplan_core::DType;
use tensorplan_core::descriptor::accumulator;

impl Tensor {
    /// The matrix product, by NumPy's rules for vectors and batches.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        self.expect_same_dtype("matmul", other)?;
        self.matmul_into(other, self.dtype())
    }

    /// The same, in the dtype that the sums have: `f32` for narrow floats, and `i32` for
    /// narrow integers, which may then differ from each other.
    pub fn matmul_wide(&self, other: &Self) -> Result<Self> {
        self.expect_factor("matmul", other)?;
        self.matmul_into(other, accumulator(self.dtype()))
    }

    /// Fails unless both have one dtype, or both are narrow integers.
    pub(super) fn expect_factor(&self, operation: &'static str, other: &Self) -> Result<()> {
        let is_narrow = |factor: &Self| factor.dtype().is_integer() && factor.dtype().size() < 4;
        if is_narrow(self) && is_narrow(other) {
            Ok(())
        } else {
            self.expect_same_dtype(operation, other)
        }
    }

    fn matmul_into(&self, other: &Self, dtype: DType) -> Result<Self> {
        self.expect_dtype("matmul", |dtype| dtype != DType::Bool)?;
        let incompatible = || self.incompatible("matmul", other.shape());
        let left = if self.rank() == 1 {
            self.unsqueeze(0)?
        } else {
            self.clone()
        };
        let right = if other.rank() == 1 {
            other.unsqueeze(1)?
        } else {
            other.clone()
        };
        let matrices = left
            .shape()
            .split_last_chunk()
            .zip(right.shape().split_last_chunk());
        let ((left_batch, [rows, depth]), (right_batch, [right_depth, columns])) =
            matrices.ok_or_else(incompatible)?;
        let batch = broadcast_shape(left_batch, right_batch)
            .filter(|_| depth == right_depth)
            .ok_or_else(incompatible)?;
        let shape = |matrix: [&Dim; 2]| batch.iter().chain(matrix).cloned().collect::<Vec<_>>();

        let factors = [
            &left.broadcast_to(shape([rows, depth]))?,
            &right.broadcast_to(shape([depth, columns]))?,
        ];
        let sums = if dtype.is_integer() {
            accumulator(dtype)
        } else {
            dtype
        };
        let product =
            Self::apply(Op::MatMul, &factors, sums, shape([rows, columns]))?.cast(dtype)?;
        let kept = [(self, rows), (other, columns)]
            .into_iter()
            .filter_map(|(factor, size)| (factor.rank() > 1).then_some(size));
        product.reshape(batch.iter().chain(kept))
    }

    /// Keeps what is on or below a diagonal, and zeroes the rest. Diagonal 0 is the main one,
    /// and positive ones lie above it.
    pub fn tril(&self, diagonal: isize) -> Result<Self> {
        self.height_over(diagonal)?
            .less_equal(0)?
            .where_(self, self.literal(0)?)
    }

    /// Keeps what is on or above a diagonal.
    pub fn triu(&self, diagonal: isize) -> Result<Self> {
        self.height_over(diagonal)?
            .greater_equal(0)?
            .where_(self, self.literal(0)?)
    }

    /// The elements of a diagonal, along the last axis.
    pub fn diagonal(&self, diagonal: isize) -> Result<Self> {
        let matrices = self
            .slice(-2, (-diagonal).max(0)..)?
            .slice(-1, diagonal.max(0)..)?;
        let (rows, columns) = (matrices.size(-2)?, matrices.size(-1)?);
        let length = if rows == columns {
            rows
        } else {
            rows.require_fixed("diagonal")?
                .min(columns.require_fixed("diagonal")?)
                .into()
        };
        let width = self.size(-1)?.require_fixed("diagonal")?;
        self.flatten_from(-2)?.strided_slice(
            -1,
            diagonal.unsigned_abs() * if diagonal < 0 { width } else { 1 },
            length,
            width as isize + 1,
        )
    }

    /// The square matrices that have this tensor's last axis as their diagonal.
    pub fn diag_embed(&self) -> Result<Self> {
        Self::eye(self.size(-1)?, DType::Bool)?.where_(&self.unsqueeze(-1)?, self.literal(0)?)
    }

    /// The sum of the main diagonal.
    pub fn trace(&self) -> Result<Self> {
        self.diagonal(0)?.sum(-1)
    }

    /// How far each element lies above a diagonal.
    fn height_over(&self, diagonal: isize) -> Result<Self> {
        self.indices(-1)?
            .sub(self.indices(-2)?)?
            .sub(diagonal as i64)
    }
}
