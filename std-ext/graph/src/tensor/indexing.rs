//! Elements by index. Indices are integers; a negative one counts from the end, and one
//! that is out of bounds is an error when the tensor is evaluated.

use super::creation::along;
use super::{Operand, Tensor};
use crate::error::During;
use crate::ir::Op;
use crate::{Dim, Result};
use tensorplan_core::DType;
use tensorplan_core::descriptor::Reduction;

impl Tensor {
    /// The slices of one axis that `indices` names. That axis gives way to the indices' own.
    pub fn take(&self, indices: &Self, axis: isize) -> Result<Self> {
        let position = self.axis("take", axis)?;
        let shape = [
            &self.shape()[..position],
            indices.shape(),
            &self.shape()[position + 1..],
        ]
        .concat();
        self.gather(&along(indices, self.rank(), axis)?, axis)?
            .reshape(shape)
    }

    /// `result[…, i, …] = self[…, indices[…, i, …], …]`. The other axes broadcast.
    pub fn gather(&self, indices: &Self, axis: isize) -> Result<Self> {
        let (axis, indices) = self.align_indices("gather", indices, axis)?;
        let mut shape = indices.shape().to_vec();
        shape[axis] = self.shape()[axis].clone();
        Self::apply(
            Op::Gather { axis },
            &[&self.broadcast_to(shape)?, &indices],
            self.dtype(),
            indices.shape().to_vec(),
        )
    }

    /// A copy with `result[…, indices[…, i, …], …] = updates[…, i, …]`. The indices and
    /// updates broadcast. Of several updates of one element, the last counts.
    pub fn scatter(&self, indices: &Self, updates: impl Operand, axis: isize) -> Result<Self> {
        self.scatter_by(None, indices, &updates.beside(self)?, axis)
    }

    /// The same, with each update combined into the element that is there.
    pub fn scatter_reduce(
        &self,
        reduction: Reduction,
        indices: &Self,
        updates: impl Operand,
        axis: isize,
    ) -> Result<Self> {
        reduction.result(self.dtype()).during("scatter")?;
        self.scatter_by(Some(reduction), indices, &updates.beside(self)?, axis)
    }

    /// One more axis, which is one at each element's index and zero elsewhere. An index
    /// outside `0..classes` gives all zeros.
    pub fn one_hot(&self, classes: impl Into<Dim>, dtype: DType) -> Result<Self> {
        self.expect_dtype("one_hot", DType::is_integer)?;
        self.cast(DType::I64)?
            .unsqueeze(-1)?
            .equal(Self::iota(classes)?)?
            .cast(dtype)
    }

    fn scatter_by(
        &self,
        combine: Option<Reduction>,
        indices: &Self,
        updates: &Self,
        axis: isize,
    ) -> Result<Self> {
        self.expect_same_dtype("scatter", updates)?;
        let (axis, indices) = self.align_indices(
            "scatter",
            &indices.broadcast_with("scatter", updates)?[0],
            axis,
        )?;
        if (0..self.rank())
            .any(|other| other != axis && indices.shape()[other] != self.shape()[other])
        {
            return Err(self.incompatible("scatter", indices.shape()));
        }
        Self::apply(
            Op::Scatter { axis, combine },
            &[self, &indices, &updates.broadcast_to(indices.shape())?],
            self.dtype(),
            self.shape().to_vec(),
        )
    }

    /// The indices in a dtype that kernels take, broadcast along the axes that are not indexed.
    fn align_indices(
        &self,
        operation: &'static str,
        indices: &Self,
        axis: isize,
    ) -> Result<(usize, Self)> {
        indices.expect_dtype(operation, DType::is_integer)?;
        let (axis, mut others) = (self.axis(operation, axis)?, self.shape().to_vec());
        others[axis] = 1.into();
        let shape = super::views::broadcast_shape(&others, indices.shape())
            .filter(|_| indices.rank() == self.rank());
        let shape = shape.ok_or_else(|| self.incompatible(operation, indices.shape()))?;
        let indices = match indices.dtype() {
            DType::I32 => indices.clone(),
            // Wrapping would turn a huge index into one that counts from the end.
            DType::U64 => indices
                .minimum(indices.literal(i64::MAX)?)?
                .cast(DType::I64)?,
            _ => indices.cast(DType::I64)?,
        };
        Ok((axis, indices.broadcast_to(shape)?))
    }
}
