//! Convolution, pooling and resizing. Tensors are `[batch, channels, …]`, with one to three
//! spatial axes, as in PyTorch.

use super::Tensor;
use super::creation::along;
use crate::error::During;
use crate::ir::Op;
use crate::{Dim, Result};
use tensorplan_core::descriptor::{Pooling, Window, Windows, accumulator};
use tensorplan_core::{DType, ErrorKind};

/// How a window moves. Each list has a value for each spatial axis, or one for all, or
/// none for the default.
#[derive(Clone, Copy, Debug, Default)]
pub struct ConvOptions<'a> {
    /// The distance between two positions. The default is one; for a pool, its size.
    pub stride: &'a [usize],
    /// The padding before and after. The default is none.
    pub padding: &'a [[usize; 2]],
    /// The distance between two taps. The default is one.
    pub dilation: &'a [usize],
}

/// How [`Tensor::resize`] finds values between the elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interpolation {
    /// The element at `⌊index · input / output⌋`.
    Nearest,
    /// Linear, with elements at the centres of their cells.
    Linear,
    /// Linear, with the first and last elements staying where they are.
    LinearCorners,
}

fn per_axis<T: Copy>(values: &[T], rank: usize, default: &[T]) -> tensorplan_core::Result<Vec<T>> {
    let values = if values.is_empty() { default } else { values };
    if values.len() != 1 {
        ErrorKind::expect_size("number of spatial axes", rank, values.len())?;
    }
    Ok(values.iter().copied().cycle().take(rank).collect())
}

impl ConvOptions<'_> {
    fn windows(
        &self,
        sizes: &[usize],
        default_stride: &[usize],
    ) -> tensorplan_core::Result<Vec<Window>> {
        let rank = sizes.len();
        let (strides, paddings, dilations) = (
            per_axis(self.stride, rank, default_stride)?,
            per_axis(self.padding, rank, &[[0, 0]])?,
            per_axis(self.dilation, rank, &[1])?,
        );
        let windows: Vec<_> = (0..rank)
            .map(|axis| Window {
                size: sizes[axis],
                stride: strides[axis],
                dilation: dilations[axis],
                padding: paddings[axis],
            })
            .collect();
        Windows::new(&windows).map(|_| windows)
    }
}

impl Tensor {
    /// The convolution by weights of `[filters, channels / groups, …]`. The number of groups
    /// follows from the shapes. A bias, an activation and a residual that follow are fused into it.
    pub fn conv(&self, weights: &Self, options: ConvOptions<'_>) -> Result<Self> {
        self.expect_same_dtype("conv", weights)?;
        self.sweep(weights, options, self.dtype())
    }

    /// The same, in the dtype that the sums have, as for [`Self::matmul_wide`].
    pub fn conv_wide(&self, weights: &Self, options: ConvOptions<'_>) -> Result<Self> {
        self.expect_factor("conv", weights)?;
        self.sweep(weights, options, accumulator(self.dtype()))
    }

    fn sweep(&self, weights: &Self, options: ConvOptions<'_>, dtype: DType) -> Result<Self> {
        let sizes = self.filter_sizes("conv", weights)?;
        let windows = options
            .windows(&sizes[2..], &[1])
            .and_then(|windows| Windows::new(&windows));
        self.convolve("conv", weights, windows.during("conv")?, dtype)
    }

    /// The transposed convolution by weights of `[channels, filters / groups, …]`. The padding
    /// is taken off the result, and `output_padding` is added to its end.
    pub fn conv_transpose(
        &self,
        weights: &Self,
        groups: usize,
        options: ConvOptions<'_>,
        output_padding: &[usize],
    ) -> Result<Self> {
        let operation = "conv_transpose";
        self.expect_same_dtype(operation, weights)?;
        let sizes = self.filter_sizes(operation, weights)?;
        if self.size(1)? != sizes[0] || groups == 0 || !sizes[0].is_multiple_of(groups) {
            return Err(self.incompatible(operation, weights.shape()));
        }
        let (taps, forward) = (
            &sizes[2..],
            options.windows(&sizes[2..], &[1]).during(operation)?,
        );
        let extra = per_axis(output_padding, taps.len(), &[0]).during(operation)?;

        // It is the convolution of the spread input by the mirrored weights.
        let grouped = weights
            .reshape([groups, sizes[0] / groups].iter().chain(&sizes[1..]))?
            .swap_axes(1, 2)?;
        let swapped = grouped.reshape([groups * sizes[1], sizes[0] / groups].iter().chain(taps))?;
        let mirrored =
            (2..sizes.len() as isize).try_fold(swapped, |weights, axis| weights.flip(axis))?;
        let reach = |axis: usize, end: usize| {
            (forward[axis].size - 1) * forward[axis].dilation + end * extra[axis]
        };
        let window = |axis: usize| Window {
            stride: 1,
            padding: [0, 1].map(|end| reach(axis, end).saturating_sub(forward[axis].padding[end])),
            ..forward[axis]
        };
        let spacing: Vec<_> = forward.iter().map(|window| window.stride).collect();
        let windows = Windows::new(&Vec::from_iter((0..taps.len()).map(window)))
            .and_then(|windows| windows.spread(&spacing))
            .during(operation)?;
        (0..taps.len()).try_fold(
            self.convolve(operation, &mirrored, windows, self.dtype())?,
            |result, axis| {
                let [before, after] =
                    [0, 1].map(|end| forward[axis].padding[end].saturating_sub(reach(axis, end)));
                result.strided_slice(
                    2 + axis as isize,
                    before,
                    result.shape()[2 + axis].clone() - before - after,
                    1,
                )
            },
        )
    }

    /// The greatest element under each window. `size` has a value for each spatial axis, or one for all.
    pub fn max_pool(&self, size: &[usize], options: ConvOptions<'_>) -> Result<Self> {
        self.pool(Pooling::Max, size, options)
    }

    /// The mean of the elements under each window that are not padding.
    pub fn avg_pool(&self, size: &[usize], options: ConvOptions<'_>) -> Result<Self> {
        self.pool(Pooling::Average, size, options)
    }

    /// Any kind of pool.
    pub fn pool(&self, pooling: Pooling, size: &[usize], options: ConvOptions<'_>) -> Result<Self> {
        self.expect_dtype("pool", |dtype| {
            if pooling == Pooling::Max {
                !dtype.is_complex()
            } else {
                dtype.is_float()
            }
        })?;
        let sizes = per_axis(size, self.rank().saturating_sub(2), &[]).during("pool")?;
        let windows = options
            .windows(&sizes, &sizes)
            .and_then(|windows| Windows::new(&windows))
            .during("pool")?;
        Self::apply(
            Op::Pool { pooling, windows },
            &[self],
            self.dtype(),
            self.swept("pool", self.size(1)?, windows)?,
        )
    }

    /// Gives the last few axes new sizes.
    pub fn resize(
        &self,
        sizes: impl IntoIterator<Item: Into<Dim>>,
        interpolation: Interpolation,
    ) -> Result<Self> {
        let sizes: Vec<Dim> = sizes.into_iter().map(Into::into).collect();
        let axes = (-(sizes.len() as isize)..0).zip(sizes).rev();
        axes.into_iter()
            .try_fold(self.clone(), |resized, (axis, size)| {
                resized.resize_axis(axis, size, interpolation)
            })
    }

    fn resize_axis(&self, axis: isize, size: Dim, interpolation: Interpolation) -> Result<Self> {
        let (indices, old, new) = (
            Self::iota(&size)?,
            Self::from_size(self.size(axis)?, DType::I64)?,
            Self::from_size(size, DType::I64)?,
        );
        // Each position is an exact fraction.
        let (numerators, denominator) = match interpolation {
            Interpolation::Nearest => return self.take(&indices.mul(old)?.div(new)?, axis),
            Interpolation::Linear => (
                indices.mul(2)?.add(1)?.mul(&old)?.sub(&new)?.maximum(0)?,
                new.mul(2)?,
            ),
            Interpolation::LinearCorners => (indices.mul(old.sub(1)?)?, new.sub(1)?.maximum(1)?),
        };
        self.expect_dtype("linear resize", |dtype| {
            dtype.is_float() || dtype.is_complex()
        })?;
        let (below, wide) = (numerators.div(&denominator)?, self.dtype().computed());
        let weights = along(
            &numerators
                .rem(&denominator)?
                .cast(wide)?
                .div(denominator.cast(wide)?)?,
            self.rank(),
            axis,
        )?;
        let [low, high] = [
            self.take(&below, axis)?.cast(wide)?,
            self.take(&below.add(1)?.minimum(old.sub(1)?)?, axis)?
                .cast(wide)?,
        ];
        low.mul(weights.neg()?.add(1)?)?
            .add(high.mul(&weights)?)?
            .cast(self.dtype())
    }

    fn filter_sizes(&self, operation: &'static str, weights: &Self) -> Result<Vec<usize>> {
        self.expect_dtype(operation, |dtype| dtype != DType::Bool)?;
        if self.rank() != weights.rank() || self.rank() < 3 {
            Err(self.incompatible(operation, weights.shape()))
        } else {
            weights.fixed_shape()
        }
    }

    fn convolve(
        &self,
        operation: &'static str,
        weights: &Self,
        windows: Windows,
        dtype: DType,
    ) -> Result<Self> {
        let (channels, sizes) = (
            self.size(1)?.require_fixed(operation)?,
            weights.fixed_shape()?,
        );
        if channels == 0
            || !channels.is_multiple_of(sizes[1])
            || !sizes[0].is_multiple_of(channels / sizes[1])
        {
            return Err(self.incompatible(operation, weights.shape()));
        }
        let sums = if dtype.is_integer() {
            accumulator(dtype)
        } else {
            dtype
        };
        Self::apply(
            Op::Conv(windows),
            &[self, weights],
            sums,
            self.swept(operation, sizes[0].into(), windows)?,
        )?
        .cast(dtype)
    }

    /// The shape that windows over this tensor give.
    fn swept(&self, operation: &'static str, channels: Dim, windows: Windows) -> Result<Vec<Dim>> {
        let positions = windows
            .iter()
            .zip(&self.shape()[2..])
            .map(|((window, spacing), size)| match size.fixed() {
                Some(size) => window
                    .output_size(size.saturating_mul(spacing).saturating_sub(spacing - 1))
                    .map(Dim::from)
                    .during(operation),
                None => Ok(
                    (size.clone() * spacing + window.padding[0] + window.padding[1]
                        - spacing
                        - (window.size - 1) * window.dilation)
                        / window.stride
                        + 1,
                ),
            });
        [Ok(self.shape()[0].clone()), Ok(channels)]
            .into_iter()
            .chain(positions)
            .collect()
    }
}
