//! Reductions and scans. Results keep their dtype, so cast first to count or to widen.

use super::Tensor;
use crate::error::During;
use crate::ir::Op;
use crate::{Dim, Result};
use std::ops::RangeFull;
use tensorplan_core::descriptor::{Axes, Reduction};
use tensorplan_core::{DType, ErrorKind};

/// The axes of a reduction: one, several, `..` for all, or any of those in a [`Keep`].
pub trait AxisSet {
    /// Whether the reduced axes stay in the result, with size one.
    const KEEPS: bool = false;

    /// The axes, for a tensor of this rank.
    fn list(&self, rank: usize) -> Vec<isize>;
}

/// Axes that stay in the result with size one, so that it broadcasts against the input.
#[derive(Clone, Copy, Debug)]
pub struct Keep<A>(pub A);

impl<A: AxisSet> AxisSet for Keep<A> {
    const KEEPS: bool = true;

    fn list(&self, rank: usize) -> Vec<isize> {
        self.0.list(rank)
    }
}

impl AxisSet for isize {
    fn list(&self, _: usize) -> Vec<isize> {
        vec![*self]
    }
}

impl<const N: usize> AxisSet for [isize; N] {
    fn list(&self, _: usize) -> Vec<isize> {
        self.to_vec()
    }
}

impl AxisSet for &[isize] {
    fn list(&self, _: usize) -> Vec<isize> {
        self.to_vec()
    }
}

impl AxisSet for RangeFull {
    fn list(&self, rank: usize) -> Vec<isize> {
        (0..rank as isize).collect()
    }
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $method:ident $reduction:ident $is_defined:expr;)*) => {$(
        $(#[$doc])*
        pub fn $method(&self, axes: impl AxisSet) -> Result<Self> {
            self.expect_dtype(stringify!($method), $is_defined)?;
            self.over(stringify!($method), axes, |axes| self.reduce(Reduction::$reduction, axes, false))
        }
    )*};
}

impl Tensor {
    reductions! {
        /// The sum.
        sum Sum |dtype| dtype != DType::Bool;
        /// The product.
        product Product |dtype| dtype != DType::Bool;
        /// The greatest element, or NaN.
        max Max |_| true;
        /// The least element, or NaN.
        min Min |_| true;
        /// The `i64` index of the first greatest element or NaN. Several axes count as one.
        argmax ArgMax |_| true;
        /// As [`Self::argmax`], for the least.
        argmin ArgMin |_| true;
        /// Whether any boolean is true.
        any Max |dtype| dtype == DType::Bool;
        /// Whether every boolean is true.
        all Min |dtype| dtype == DType::Bool;
    }

    /// A reduction that goes strictly from the first element to the last.
    pub fn fold_in_order(&self, reduction: Reduction, axes: impl AxisSet) -> Result<Self> {
        self.over("fold", axes, |axes| self.reduce(reduction, axes, true))
    }

    /// The mean.
    pub fn mean(&self, axes: impl AxisSet) -> Result<Self> {
        self.over("mean", axes, |axes| self.share(axes, 0))
    }

    /// The sum of squared deviations, over the count less `correction`.
    pub fn variance(&self, axes: impl AxisSet, correction: usize) -> Result<Self> {
        self.over("variance", axes, |axes| {
            let wide = self.cast(self.dtype().computed())?;
            wide.sub(wide.share(axes, 0)?)?
                .squared_magnitude()?
                .share(axes, correction)?
                .cast(self.dtype().real())
        })
    }

    /// The square root of [`Self::variance`].
    pub fn std(&self, axes: impl AxisSet, correction: usize) -> Result<Self> {
        self.variance(axes, correction)?.sqrt()
    }

    /// The Euclidean norm.
    pub fn norm(&self, axes: impl AxisSet) -> Result<Self> {
        self.cast(self.dtype().computed())?
            .squared_magnitude()?
            .sum(axes)?
            .sqrt()?
            .cast(self.dtype().real())
    }

    /// `ln Σ eˣ`, without overflow.
    pub fn logsumexp(&self, axes: impl AxisSet) -> Result<Self> {
        self.over("logsumexp", axes, |axes| {
            let wide = self.cast(self.dtype().computed())?;
            let peak = wide.reduce(Reduction::Max, axes, false)?;
            let shift = peak.is_finite()?.where_(&peak, peak.literal(0)?)?;
            wide.sub(&shift)?
                .exp()?
                .reduce(Reduction::Sum, axes, false)?
                .log()?
                .add(&shift)?
                .cast(self.dtype())
        })
    }

    /// The running reduction along one axis.
    pub fn scan(&self, reduction: Reduction, axis: isize) -> Result<Self> {
        let dtype = reduction.result(self.dtype()).during("scan")?;
        ErrorKind::InvalidProblem("only a reduction can give an index")
            .unless(!reduction.gives_index())
            .during("scan")?;
        Self::apply(
            Op::Scan {
                reduction,
                axis: self.axis("scan", axis)?,
            },
            &[self],
            dtype,
            self.shape().to_vec(),
        )
    }

    /// The running sum.
    pub fn cumsum(&self, axis: isize) -> Result<Self> {
        self.expect_dtype("cumsum", |dtype| dtype != DType::Bool)?;
        self.scan(Reduction::Sum, axis)
    }

    /// The running product.
    pub fn cumprod(&self, axis: isize) -> Result<Self> {
        self.scan(Reduction::Product, axis)
    }

    /// The running maximum.
    pub fn cummax(&self, axis: isize) -> Result<Self> {
        self.scan(Reduction::Max, axis)
    }

    /// The running minimum.
    pub fn cummin(&self, axis: isize) -> Result<Self> {
        self.scan(Reduction::Min, axis)
    }

    pub(super) fn axes(&self, operation: &'static str, axes: &impl AxisSet) -> Result<Axes> {
        let list = axes
            .list(self.rank())
            .into_iter()
            .map(|axis| self.axis(operation, axis))
            .collect::<Result<Vec<_>>>()?;
        let set = Axes::of(list.iter().copied());
        ErrorKind::InvalidProblem("an axis is named twice")
            .unless(set.iter().count() == list.len())
            .during(operation)?;
        Ok(set)
    }

    /// Applies a reduction that keeps its axes, and then drops them unless they are wanted.
    fn over<A: AxisSet>(
        &self,
        operation: &'static str,
        axes: A,
        reduction: impl FnOnce(Axes) -> Result<Self>,
    ) -> Result<Self> {
        let axes = self.axes(operation, &axes)?;
        let kept = self
            .shape()
            .iter()
            .enumerate()
            .filter(|&(axis, _)| !axes.contains(axis))
            .map(|(_, size)| size);
        if A::KEEPS {
            reduction(axes)
        } else {
            reduction(axes)?.reshape(kept)
        }
    }

    fn reduce(&self, reduction: Reduction, axes: Axes, in_order: bool) -> Result<Self> {
        let dtype = reduction.result(self.dtype()).during(reduction.name())?;
        let shape = self.shape().iter().enumerate().map(|(axis, size)| {
            if axes.contains(axis) {
                1.into()
            } else {
                size.clone()
            }
        });
        Self::apply(
            Op::Reduce {
                reduction,
                axes,
                in_order,
            },
            &[self],
            dtype,
            shape.collect(),
        )
    }

    /// The sum over the count less `correction`. A narrow float is rounded only at the end.
    fn share(&self, axes: Axes, correction: usize) -> Result<Self> {
        self.expect_dtype("mean", |dtype| dtype.is_float() || dtype.is_complex())?;
        let (wide, count) = (
            self.dtype().computed(),
            axes.iter().map(|axis| &self.shape()[axis]).product::<Dim>(),
        );
        let count = count.fixed().map_or_else(
            || count.clone() - correction,
            |count| count.saturating_sub(correction).into(),
        );
        self.cast(wide)?
            .reduce(Reduction::Sum, axes, false)?
            .div(Self::from_size(count, wide)?)?
            .cast(self.dtype())
    }

    fn squared_magnitude(&self) -> Result<Self> {
        if self.dtype().is_complex() {
            self.real()?.square()?.add(self.imag()?.square()?)
        } else {
            self.square()
        }
    }
}
