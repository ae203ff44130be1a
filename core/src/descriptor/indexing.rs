//! Operations that move elements by index. Indices are `i32` or `i64`; a negative one
//! counts from the end, and one that is out of bounds is an error of the run.

use super::Reduction;
use super::operands::{expect_axis, expect_defined, expect_shape};
use crate::tensor::Layout;
use crate::{DType, ErrorKind, Result};

/// Checks that `indices` has the shape of `moved`, and of `data` but along `axis`.
fn check_indices(
    axis: usize,
    data: Layout<'_>,
    indices: Layout<'_>,
    moved: Layout<'_>,
) -> Result<()> {
    expect_defined(
        "indexing",
        indices.dtype(),
        matches!(indices.dtype(), DType::I32 | DType::I64),
    )?;
    ErrorKind::expect_dtype(data.dtype(), moved.dtype())?;
    expect_shape(indices.shape(), moved.shape())?;
    expect_axis(axis, data.rank())?;
    expect_axis(axis, indices.rank())?;
    expect_shape(&data.shape()[..axis], &indices.shape()[..axis])?;
    expect_shape(&data.shape()[axis + 1..], &indices.shape()[axis + 1..])
}

/// `output[…, i, …] = data[…, indices[…, i, …], …]`. The inputs are the data and the
/// indices. To take whole rows, broadcast the indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gather {
    /// The axis that is indexed.
    pub axis: usize,
}

impl Gather {
    pub(super) fn check(&self, layouts: &[Layout<'_>]) -> Result<()> {
        check_indices(self.axis, layouts[0], layouts[1], layouts[2])
    }
}

/// A copy of the data, with `output[…, indices[…, i, …], …]` updated by `updates[…, i, …]`
/// in row-major order. The inputs are the data, the indices and the updates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scatter {
    /// The axis that is indexed.
    pub axis: usize,
    /// How an update is combined with what is there. With `None` it replaces that.
    pub combine: Option<Reduction>,
}

impl Scatter {
    pub(super) fn check(&self, layouts: &[Layout<'_>]) -> Result<()> {
        self.combine
            .map(|combine| combine.result(layouts[0].dtype()))
            .transpose()?;
        ErrorKind::expect_dtype(layouts[0].dtype(), layouts[3].dtype())?;
        expect_shape(layouts[0].shape(), layouts[3].shape())?;
        check_indices(self.axis, layouts[0], layouts[1], layouts[2])
    }
}

/// A stable sort along the last axis, in which NaN is the greatest. The outputs are the
/// values and their `i64` indices. If they are shorter than the input, they get the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sort {
    /// Whether the greatest comes first.
    pub descending: bool,
}

impl Sort {
    pub(super) fn check(layouts: &[Layout<'_>]) -> Result<()> {
        let (input, values, indices) = (layouts[0], layouts[1], layouts[2]);
        expect_defined("sort", input.dtype(), !input.dtype().is_complex())?;
        ErrorKind::expect_dtype(input.dtype(), values.dtype())?;
        ErrorKind::expect_dtype(DType::I64, indices.dtype())?;
        expect_shape(values.shape(), indices.shape())?;
        let scalar = ErrorKind::InvalidAxis { axis: -1, rank: 0 };
        let ((length, lines), (count, sorted_lines)) = input
            .shape()
            .split_last()
            .zip(values.shape().split_last())
            .ok_or(scalar)?;
        ErrorKind::InvalidProblem("more elements are asked for than a line has")
            .unless(count <= length)?;
        expect_shape(lines, sorted_lines)
    }
}
