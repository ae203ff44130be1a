//! A window that slides along one axis.

use crate::{ErrorKind, Result};

/// How a convolution or pool moves along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Window {
    /// The number of taps.
    pub size: usize,
    /// The distance between two positions of the window.
    pub stride: usize,
    /// The distance between two taps.
    pub dilation: usize,
    /// The padding before and after the axis.
    pub padding: [usize; 2],
}

impl Window {
    /// The largest value of any field.
    pub const LIMIT: usize = 1 << 24;

    /// A window of adjacent taps that moves one step at a time, without padding.
    pub const fn of(size: usize) -> Self {
        Self {
            size,
            stride: 1,
            dilation: 1,
            padding: [0, 0],
        }
    }

    /// The same window, padded to give `⌈input / stride⌉` outputs. An odd
    /// element goes at the end, as with TensorFlow's `SAME`.
    pub fn padded_same(self, input: usize) -> Result<Self> {
        self.check_fields()?;
        let last = input.div_ceil(self.stride).saturating_sub(1) * self.stride;
        let total = last.saturating_add(self.span()).saturating_sub(input);
        Ok(Self {
            padding: [total / 2, total - total / 2],
            ..self
        })
    }

    /// The number of positions along an axis of `input` elements.
    pub fn output_size(&self, input: usize) -> Result<usize> {
        self.check_fields()?;
        let padded = input.saturating_add(self.padding[0] + self.padding[1]);
        let too_large = ErrorKind::InvalidProblem("the window is larger than the padded input");
        Ok(padded.checked_sub(self.span()).ok_or(too_large)? / self.stride + 1)
    }

    /// The distance from the first tap to just past the last.
    fn span(&self) -> usize {
        (self.size - 1)
            .saturating_mul(self.dilation)
            .saturating_add(1)
    }

    pub(super) fn check_fields(&self) -> Result<()> {
        let steps = [self.size, self.stride, self.dilation];
        ErrorKind::InvalidProblem("a window's size, stride and dilation must be positive")
            .unless(!steps.contains(&0))?;
        let fields = steps.into_iter().chain(self.padding).chain([self.span()]);
        ErrorKind::Unsupported("a window, stride or padding of more than 2^24 elements")
            .unless(fields.max() <= Some(Self::LIMIT))
    }
}
