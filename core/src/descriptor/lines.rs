//! Operations along *lines*: the elements that differ only in some chosen axes.

use super::operands::{check_after, check_before, expect_axis, expect_defined};
use crate::expression::{Expression, ScalarOp};
use crate::tensor::{Layout, MAX_RANK};
use crate::{DType, ErrorKind, Result};
use bytemuck::{CheckedBitPattern, NoUninit};

/// A set of axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Axes(u64);

impl Axes {
    /// These axes. Any past [`MAX_RANK`] are out of range for every tensor.
    pub fn of(axes: impl IntoIterator<Item = usize>) -> Self {
        Self(
            axes.into_iter()
                .fold(0, |set, axis| set | 1 << axis.min(MAX_RANK)),
        )
    }

    /// Whether the axis is in the set.
    pub fn contains(self, axis: usize) -> bool {
        self.0.unbounded_shr(axis as u32) & 1 == 1
    }

    /// The axes, in increasing order.
    pub fn iter(self) -> impl DoubleEndedIterator<Item = usize> + Clone {
        (0..64 - self.0.leading_zeros() as usize).filter(move |&axis| self.contains(axis))
    }

    fn check(self, rank: usize) -> Result<()> {
        self.iter().try_for_each(|axis| expect_axis(axis, rank))
    }
}

/// How the elements of a line are combined. On booleans, `Max` is *any* and `Min` is *all*.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, CheckedBitPattern, NoUninit)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[repr(u8)]
#[allow(missing_docs)]
pub enum Reduction {
    Sum,
    Product,
    /// NaN, if the line has one.
    Max,
    Min,
    /// The `i64` index of the first greatest element or NaN, in the line's row-major order.
    ArgMax,
    ArgMin,
}

impl Reduction {
    /// The operation that combines two elements.
    pub const fn op(self) -> ScalarOp {
        match self {
            Self::Sum => ScalarOp::Add,
            Self::Product => ScalarOp::Mul,
            Self::Max | Self::ArgMax => ScalarOp::Max,
            Self::Min | Self::ArgMin => ScalarOp::Min,
        }
    }

    /// The name, for messages and reports.
    pub const fn name(self) -> &'static str {
        ["sum", "product", "max", "min", "argmax", "argmin"][self as usize]
    }

    /// Whether the result is an index.
    pub const fn gives_index(self) -> bool {
        matches!(self, Self::ArgMax | Self::ArgMin)
    }

    /// The dtype of the result for elements of `dtype`.
    pub fn result(self, dtype: DType) -> Result<DType> {
        expect_defined(
            self.name(),
            dtype,
            self.op().result(&[dtype; 2], dtype).is_ok(),
        )?;
        Ok(if self.gives_index() {
            DType::I64
        } else {
            dtype
        })
    }
}

/// A reduction. The operands of `after` have the input's rank, with size one along `axes`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reduce<'a> {
    /// Gives the elements.
    pub before: Expression<'a>,
    /// How they are combined.
    pub reduction: Reduction,
    /// The axes of a line.
    pub axes: Axes,
    /// Whether a line is folded strictly from first to last, which is slower.
    pub in_order: bool,
    /// With more than one part, each line is cut into that many, so that threads can share
    /// it. The operands of `after` then have one more axis, first, for the parts' results.
    pub parts: usize,
    /// Takes the results to the outputs.
    pub after: Expression<'a>,
}

impl Reduce<'_> {
    /// A reduction of one input to one output.
    pub const fn new(reduction: Reduction, axes: Axes) -> Self {
        Self {
            before: Expression::IDENTITY,
            reduction,
            axes,
            in_order: false,
            parts: 1,
            after: Expression::IDENTITY,
        }
    }

    pub(super) fn check_fields(&self) -> Result<()> {
        let divides = !self.in_order && !self.reduction.gives_index();
        ErrorKind::InvalidProblem("this reduction cannot have that many parts")
            .unless(self.parts == 1 || self.parts > 1 && divides)?;
        self.axes.check(MAX_RANK)
    }

    pub(super) fn check(&self, inputs: &[Layout<'_>], rest: &[Layout<'_>]) -> Result<()> {
        let (dtype, shape) = (check_before(self.before, inputs)?, inputs[0].shape());
        self.axes.check(shape.len())?;
        let has_identity = matches!(self.reduction, Reduction::Sum | Reduction::Product)
            || dtype == DType::Bool && !self.reduction.gives_index();
        ErrorKind::InvalidProblem("an empty line has no greatest or least element")
            .unless(has_identity || self.axes.iter().all(|axis| shape[axis] > 0))?;
        let kept = shape
            .iter()
            .enumerate()
            .map(|(axis, &size)| if self.axes.contains(axis) { 1 } else { size });
        let expected = Some(self.parts)
            .filter(|&parts| parts > 1)
            .into_iter()
            .chain(kept);
        ErrorKind::expect_size(
            "rank of the result",
            expected.clone().count(),
            rest[0].rank(),
        )?;
        expected
            .zip(rest[0].shape())
            .try_for_each(|(expected, &got)| {
                ErrorKind::expect_size("size of an axis", expected, got)
            })?;
        check_after(self.after, self.reduction.result(dtype)?, rest)
    }
}

/// A running reduction along one axis. All operands have one shape. To scan
/// backwards, pass views with a negative stride.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scan<'a> {
    /// Gives the elements.
    pub before: Expression<'a>,
    /// How they are combined.
    pub reduction: Reduction,
    /// The axis of a line.
    pub axis: usize,
    /// Takes the results to the outputs.
    pub after: Expression<'a>,
}

impl Scan<'_> {
    pub(super) fn check(&self, inputs: &[Layout<'_>], rest: &[Layout<'_>]) -> Result<()> {
        let dtype = check_before(self.before, inputs)?;
        expect_axis(self.axis, inputs[0].rank())?;
        check_after(self.after, self.reduction.result(dtype)?, rest)
    }
}

/// How a line is normalised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, CheckedBitPattern, NoUninit)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[repr(u8)]
pub enum Normalization {
    /// `exp(x) / Σ exp(x)`. A line that is all −∞ gives NaN.
    Softmax,
    /// `x − log Σ exp(x)`.
    LogSoftmax,
    /// `(x − mean) / √(variance + ε)`.
    Layer,
    /// `x / √(mean(x²) + ε)`.
    Rms,
}

impl Normalization {
    /// The name, for messages and reports.
    pub const fn name(self) -> &'static str {
        ["softmax", "log_softmax", "layer_norm", "rms_norm"][self as usize]
    }
}

/// A softmax or a norm. All operands have one shape; a scale and a bias go in `after`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Normalize<'a> {
    /// Gives the elements.
    pub before: Expression<'a>,
    /// What is done to each line.
    pub normalization: Normalization,
    /// The axes of a line.
    pub axes: Axes,
    /// The norms' ε.
    pub epsilon: f64,
    /// Takes the results to the outputs.
    pub after: Expression<'a>,
}

impl Normalize<'_> {
    pub(super) fn check(&self, inputs: &[Layout<'_>], rest: &[Layout<'_>]) -> Result<()> {
        let dtype = check_before(self.before, inputs)?;
        expect_defined(self.normalization.name(), dtype, dtype.is_float())?;
        self.axes.check(inputs[0].rank())?;
        check_after(self.after, dtype, rest)
    }
}
