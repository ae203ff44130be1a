//! Sorting, and the operations whose size depends on the data.
//!
//! A program's sizes are fixed before it runs, so in one those take a bound.

use super::{PadMode, Tensor};
use crate::error::During;
use crate::ir::{Op, TensorType};
use crate::{Dim, Result};
use tensorplan_core::descriptor::Reduction;
use tensorplan_core::{DType, ErrorKind};

/// The distinct elements of a tensor. Indices and counts are `i64`.
#[derive(Clone, Debug)]
pub struct Unique {
    /// In increasing order. NaNs count as one, and come last.
    pub values: Tensor,
    /// How often each occurs.
    pub counts: Tensor,
    /// For each element of the tensor, its index in `values`.
    pub inverse: Tensor,
    /// How many there are.
    pub length: Tensor,
}

impl Tensor {
    /// The elements along an axis in order, and the `i64` indices that they came from. The
    /// sort is stable, and NaN is the greatest.
    pub fn sort(&self, axis: isize, descending: bool) -> Result<(Self, Self)> {
        self.sorted_prefix(self.size(axis)?, axis, descending)
    }

    /// The `count` greatest elements along an axis, greatest first, and their indices.
    pub fn top_k(&self, count: usize, axis: isize) -> Result<(Self, Self)> {
        let fits = self.size(axis)?.fixed().is_none_or(|size| count <= size);
        ErrorKind::InvalidProblem("more elements are asked for than the axis has")
            .unless(fits)
            .during("top_k")?;
        self.sorted_prefix(count.into(), axis, true)
    }

    /// The first `count` elements of [`Self::sort`], and their indices.
    pub fn sorted_prefix(&self, count: Dim, axis: isize, descending: bool) -> Result<(Self, Self)> {
        self.expect_dtype("sort", |dtype| !dtype.is_complex())?;
        let lines = self.move_axis(axis, -1)?;
        let shape = [&lines.shape()[..self.rank() - 1], &[count]].concat();
        let types = [self.dtype(), DType::I64].map(|dtype| TensorType {
            dtype,
            shape: shape.clone(),
        });
        let sorted = Self::apply_many(Op::Sort { descending }, vec![lines], types.into())?;
        Ok((
            sorted[0].move_axis(-1, axis)?,
            sorted[1].move_axis(-1, axis)?,
        ))
    }

    /// The indices of the elements that are not zero, as `[count, rank]` in row-major order.
    /// This evaluates the tensor, to count them.
    pub fn nonzero(&self) -> Result<Self> {
        let count = self
            .cast(DType::Bool)?
            .cast(DType::I64)?
            .sum(..)?
            .item::<i64>()?;
        Ok(self.nonzero_up_to(count as usize)?.0)
    }

    /// The first `bound` rows of [`Self::nonzero`], with zeros for any that are lacking, and
    /// the full count.
    pub fn nonzero_up_to(&self, bound: impl Into<Dim>) -> Result<(Self, Self)> {
        let (bound, kept) = (bound.into(), self.cast(DType::Bool)?.flatten()?);
        let (ones, spare) = (kept.cast(DType::I64)?, Self::from_size(&bound, DType::I64)?);
        // Everything that is not wanted goes to one spare slot.
        let slots = kept.where_(
            &ones.cumsum(0)?.sub(ones.literal(1)?)?.minimum(&spare)?,
            &spare,
        )?;
        let positions = Self::zeros(DType::I64, [bound.clone() + 1])?
            .scatter(&slots, kept.indices(0)?, 0)?
            .strided_slice(0, 0, &bound, 1)?;
        let index = |axis: usize| {
            let [inner, size] = [
                self.shape()[axis + 1..].iter().product(),
                self.shape()[axis].clone(),
            ]
            .map(|size| Self::from_size(size, DType::I64)?.maximum(1));
            positions.div(inner)?.rem(size)
        };
        let columns = (0..self.rank()).map(index).collect::<Result<Vec<_>>>()?;
        let rows = if columns.is_empty() {
            self.accompany(Self::zeros(DType::I64, [bound, 0.into()])?)?
        } else {
            Self::stack(&columns, 1)?
        };
        Ok((rows, ones.sum(0)?))
    }

    /// The distinct elements. This evaluates the tensor, to count them.
    pub fn unique(&self) -> Result<Unique> {
        let padded = self.unique_padded()?;
        Self::evaluate_all(&[
            &padded.values,
            &padded.counts,
            &padded.inverse,
            &padded.length,
        ])?;
        let length = padded.length.item::<i64>()? as isize;
        Ok(Unique {
            values: padded.values.slice(0, ..length)?,
            counts: padded.counts.slice(0, ..length)?,
            ..padded
        })
    }

    /// The same, with `values` and `counts` padded with zeros to the tensor's own length.
    pub fn unique_padded(&self) -> Result<Unique> {
        let (sorted, origins) = self.flatten()?.sort(0, false)?;
        let previous = sorted
            .pad(&[[1, 0]], PadMode::Constant(0.into()))?
            .strided_slice(0, 0, sorted.size(0)?, 1)?;
        let repeats = sorted
            .equal(&previous)?
            .or(sorted.is_nan()?.and(previous.is_nan()?)?)?;
        let is_first = repeats
            .not()?
            .or(sorted.indices(0)?.equal(0)?)?
            .cast(DType::I64)?;
        let (ranks, zeros) = (
            is_first.cumsum(0)?.sub(is_first.literal(1)?)?,
            Self::zeros(DType::I64, sorted.shape())?,
        );
        Ok(Unique {
            values: zeros.cast(self.dtype())?.scatter(&ranks, &sorted, 0)?,
            counts: zeros.scatter_reduce(Reduction::Sum, &ranks, 1, 0)?,
            inverse: zeros.scatter(&origins, &ranks, 0)?.reshape(self.shape())?,
            length: is_first.sum(0)?,
        })
    }
}
