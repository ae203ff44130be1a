//! Convolution and pooling. Tensors are `[batch, channels, …]`, with one to three
//! spatial axes, and may have any strides.

use super::operands::{check_after, expect_defined};
use super::products::check_factors;
use super::{Reduction, Window};
use crate::expression::Expression;
use crate::tensor::Layout;
use crate::{ErrorKind, Result};
use bytemuck::{CheckedBitPattern, NoUninit};

/// A window for each spatial axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Windows {
    windows: [Window; 3],
    spacing: [usize; 3],
    rank: usize,
}

impl Windows {
    /// One to three windows.
    pub fn new(windows: &[Window]) -> Result<Self> {
        let mut all = Self {
            windows: [Window::of(1); 3],
            spacing: [1; 3],
            rank: windows.len(),
        };
        all.windows
            .iter_mut()
            .zip(windows)
            .for_each(|(slot, window)| *slot = *window);
        all.check_fields().map(|()| all)
    }

    /// The same windows over an input whose elements are first spread this far apart, with
    /// padding between them. That is how a transposed convolution is expressed.
    pub fn spread(mut self, spacing: &[usize]) -> Result<Self> {
        ErrorKind::expect_size("number of spacings", self.rank, spacing.len())?;
        self.spacing[..spacing.len()].copy_from_slice(spacing);
        self.check_fields().map(|()| self)
    }

    /// Each window, with the spacing of the input under it.
    pub fn iter(
        &self,
    ) -> impl DoubleEndedIterator<Item = (Window, usize)> + ExactSizeIterator + Clone {
        self.windows.into_iter().zip(self.spacing).take(self.rank)
    }

    pub(super) fn check_fields(&self) -> Result<()> {
        ErrorKind::Unsupported("windows over other than one to three axes")
            .unless((1..=3).contains(&self.rank))?;
        self.iter().try_for_each(|(window, spacing)| {
            window
                .check_fields()
                .and(Window::of(spacing).check_fields())
        })
    }

    fn check(&self, input: &[usize], channels: usize, output: &[usize]) -> Result<()> {
        ErrorKind::expect_size("rank of the result", input.len(), output.len())?;
        ErrorKind::expect_size("size of the batch", input[0], output[0])?;
        ErrorKind::expect_size("channels of the result", channels, output[1])?;
        self.iter().zip(&input[2..]).zip(&output[2..]).try_for_each(
            |(((window, spacing), &input), &output)| {
                let spread = input.saturating_mul(spacing).saturating_sub(spacing - 1);
                ErrorKind::expect_size(
                    "size of a spatial axis",
                    window.output_size(spread)?,
                    output,
                )
            },
        )
    }
}

/// A convolution of an input by weights of `[filters, channels / groups, …]`. The number of
/// groups follows from the shapes. Sums are of the [`accumulator`](super::accumulator) dtype.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conv<'a> {
    /// How the weights move over the input, which is padded with zeros.
    pub windows: Windows,
    /// The epilogue, such as a bias, an activation and a residual add.
    pub after: Expression<'a>,
}

impl Conv<'_> {
    pub(super) fn check(&self, factors: &[Layout<'_>], rest: &[Layout<'_>]) -> Result<()> {
        let sums = check_factors("convolution", factors[0].dtype(), factors[1].dtype())?;
        let (input, weights) = (factors[0].shape(), factors[1].shape());
        ErrorKind::expect_size("rank of the input", self.windows.rank + 2, input.len())?;
        ErrorKind::expect_size("rank of the weights", input.len(), weights.len())?;
        let what = "input channels, by the weights";
        ErrorKind::SizeMismatch {
            what,
            expected: weights[1],
            got: input[1],
        }
        .unless(input[1] > 0 && input[1].is_multiple_of(weights[1]))?;
        ErrorKind::InvalidProblem("the filters do not divide evenly among the groups")
            .unless(weights[0].is_multiple_of(input[1] / weights[1]))?;
        let mut sizes = self.windows.iter().zip(&weights[2..]);
        sizes.try_for_each(|((window, _), &size)| {
            ErrorKind::expect_size("size of the weights", window.size, size)
        })?;
        self.windows.check(input, weights[0], rest[0].shape())?;
        check_after(self.after, sums, rest)
    }
}

/// How a pool combines the elements under its window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, CheckedBitPattern, NoUninit)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[repr(u8)]
pub enum Pooling {
    /// The greatest, or NaN. Padding takes no part.
    Max,
    /// The mean of the elements that are not padding.
    Average,
    /// The sum, divided by the size of the whole window.
    PaddedAverage,
}

impl Pooling {
    /// The reduction over the window.
    pub const fn reduction(self) -> Reduction {
        if matches!(self, Self::Max) {
            Reduction::Max
        } else {
            Reduction::Sum
        }
    }
}

/// A pool of each channel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pool<'a> {
    /// How elements are combined.
    pub pooling: Pooling,
    /// How the window moves.
    pub windows: Windows,
    /// Takes the results to the outputs.
    pub after: Expression<'a>,
}

impl Pool<'_> {
    pub(super) fn check(&self, input: Layout<'_>, rest: &[Layout<'_>]) -> Result<()> {
        let dtype = input.dtype();
        expect_defined(
            "this pool",
            dtype,
            if self.pooling == Pooling::Max {
                !dtype.is_complex()
            } else {
                dtype.is_float()
            },
        )?;
        ErrorKind::expect_size("rank of the input", self.windows.rank + 2, input.rank())?;
        self.windows
            .check(input.shape(), input.shape()[1], rest[0].shape())?;
        check_after(self.after, dtype, rest)
    }
}
