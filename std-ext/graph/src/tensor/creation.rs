//! New tensors. They belong to no device until [`Tensor::to`], or until they meet one that does.

use super::Tensor;
use crate::error::During;
use crate::ir::Op;
use crate::{Array, Dim, Result};
use tensorplan_core::tensor::resolve_axis;
use tensorplan_core::{DType, Element, ErrorKind, Scalar};

impl Tensor {
    /// A copy of `elements`, in row-major order.
    pub fn new<T: Element>(elements: &[T], shape: &[usize]) -> Result<Self> {
        Array::new(elements, shape).map(Self::constant)
    }

    /// One value everywhere, cast to `dtype`.
    pub fn full(
        value: impl Into<Scalar>,
        dtype: DType,
        shape: impl IntoIterator<Item: Into<Dim>>,
    ) -> Result<Self> {
        Self::apply(
            Op::Fill(value.into().cast(dtype)),
            &[],
            dtype,
            shape.into_iter().map(Into::into).collect(),
        )
    }

    /// Zeros.
    pub fn zeros(dtype: DType, shape: impl IntoIterator<Item: Into<Dim>>) -> Result<Self> {
        Self::full(0, dtype, shape)
    }

    /// Ones.
    pub fn ones(dtype: DType, shape: impl IntoIterator<Item: Into<Dim>>) -> Result<Self> {
        Self::full(1, dtype, shape)
    }

    /// One value everywhere, with this tensor's dtype, shape and device.
    pub fn full_like(&self, value: impl Into<Scalar>) -> Result<Self> {
        self.accompany(Self::full(value, self.dtype(), self.shape())?)
    }

    /// A size as a scalar of `dtype`. It may be open.
    pub fn from_size(size: impl Into<Dim>, dtype: DType) -> Result<Self> {
        Self::apply(Op::Size(size.into()), &[], dtype, Vec::new())
    }

    /// The `i64` vector 0, 1, 2, and so on.
    pub fn iota(length: impl Into<Dim>) -> Result<Self> {
        Self::apply(Op::Iota, &[], DType::I64, vec![length.into()])
    }

    /// Each element's index along one axis, as `i64`, in a shape that broadcasts to this one's.
    pub fn indices(&self, axis: isize) -> Result<Self> {
        along(&Self::iota(self.size(axis)?)?, self.rank(), axis)
    }

    /// `start`, `start + step`, and so on, up to but without `stop`.
    pub fn arange(
        start: impl Into<Scalar>,
        stop: impl Into<Scalar>,
        step: impl Into<Scalar>,
        dtype: DType,
    ) -> Result<Self> {
        let (start, step) = (start.into(), step.into());
        let count = ((stop.into().real() - start.real()) / step.real()).ceil();
        ErrorKind::InvalidProblem("the step must not be zero, and the bounds must be finite")
            .unless(count.is_finite())
            .during("arange")?;
        let is_exact = [start, step]
            .iter()
            .all(|value| matches!(value, Scalar::Signed(_) | Scalar::Unsigned(_)));
        let steps =
            Self::iota(count as usize)?.cast(if is_exact { DType::I64 } else { DType::F64 })?;
        steps
            .mul(steps.literal(step)?)?
            .add(steps.literal(start)?)?
            .cast(dtype)
    }

    /// `count` evenly spaced values from `first` to `last`, both included.
    pub fn linspace(first: f64, last: f64, count: usize, dtype: DType) -> Result<Self> {
        let steps = Self::iota(count)?.cast(DType::F64)?;
        let share = steps.div(count.saturating_sub(1).max(1) as f64)?;
        share
            .mul(last)?
            .add(share.neg()?.add(1)?.mul(first)?)?
            .cast(dtype)
    }

    /// The identity matrix.
    pub fn eye(size: impl Into<Dim>, dtype: DType) -> Result<Self> {
        let indices = Self::iota(size)?;
        indices.unsqueeze(1)?.equal(&indices)?.cast(dtype)
    }

    /// A scalar of this tensor's dtype that is part of a formula, and so is compiled in.
    pub(super) fn literal(&self, value: impl Into<Scalar>) -> Result<Self> {
        Self::full(value, self.dtype(), [0; 0])
    }

    /// `other`, on this tensor's device if it has one.
    pub(super) fn accompany(&self, other: Self) -> Result<Self> {
        self.device()
            .map_or(Ok(other.clone()), |device| other.to(device))
    }
}

/// A vector laid along one axis of a tensor of this rank, with size one along the others.
pub(super) fn along(vector: &Tensor, rank: usize, axis: isize) -> Result<Tensor> {
    let mut shape = vec![Dim::from(1); rank];
    shape[resolve_axis(axis, rank).during("reshape")?] = vector.shape().iter().product();
    vector.reshape(shape)
}
