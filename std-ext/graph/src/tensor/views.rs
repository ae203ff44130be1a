//! Operations that move no data.

use super::Tensor;
use crate::error::During;
use crate::ir::{Op, View};
use crate::{Dim, Error, Result};
use std::ops::{Bound, RangeBounds};
use tensorplan_core::ErrorKind;
use tensorplan_core::tensor::{LayoutBuf, MAX_RANK, Slice, resolve_axis};

impl Tensor {
    /// The same elements in the same row-major order, under another shape. One size may
    /// be named `_`, and is then whatever makes the shape fit.
    pub fn reshape(&self, shape: impl IntoIterator<Item: Into<Dim>>) -> Result<Self> {
        let mut shape: Vec<Dim> = shape.into_iter().map(Into::into).collect();
        if let Some(axis) = shape.iter().position(|size| size.name() == Some("_")) {
            shape[axis] = 1.into();
            let known: Dim = shape.iter().product();
            if known == 0 || shape.iter().any(|size| size.name() == Some("_")) {
                return Err(self.incompatible("reshape", &shape));
            }
            shape[axis] = self.shape().iter().product::<Dim>() / known;
        }
        let [ours, theirs] =
            [self.shape(), &shape].map(|shape| shape.iter().product::<Dim>().fixed());
        // Open sizes are compared once they are known.
        if ours
            .zip(theirs)
            .is_some_and(|(ours, theirs)| ours != theirs)
        {
            return Err(self.incompatible("reshape", &shape));
        }
        self.view_if_changed(View::Reshape, shape)
    }

    /// Repeats axes of size one, and adds leading axes, as NumPy does.
    pub fn broadcast_to(&self, shape: impl IntoIterator<Item: Into<Dim>>) -> Result<Self> {
        let shape: Vec<Dim> = shape.into_iter().map(Into::into).collect();
        if broadcast_shape(self.shape(), &shape).as_ref() != Some(&shape) {
            return Err(self.incompatible("broadcast", &shape));
        }
        self.view_if_changed(View::Broadcast, shape)
    }

    /// Reorders the axes: axis `i` of the result is axis `order[i]` of this tensor.
    pub fn permute(&self, order: impl IntoIterator<Item = isize>) -> Result<Self> {
        let order = order
            .into_iter()
            .map(|axis| self.axis("permute", axis))
            .collect::<Result<Vec<_>>>()?;
        self.probe()
            .and_then(|layout| layout.permute(&order))
            .during("permute")?;
        if order.is_sorted() {
            return Ok(self.clone());
        }
        let shape = order
            .iter()
            .map(|&axis| self.shape()[axis].clone())
            .collect();
        self.view(View::Permute(order), shape)
    }

    /// Keeps `count` indices of one axis: `start`, `start + step`, and so on.
    pub fn strided_slice(
        &self,
        axis: isize,
        start: impl Into<Dim>,
        count: impl Into<Dim>,
        step: isize,
    ) -> Result<Self> {
        let (axis, start, count) = (self.axis("slice", axis)?, start.into(), count.into());
        ErrorKind::InvalidProblem("the step is zero")
            .unless(step != 0)
            .during("slice")?;
        if let (Some(start), Some(count), Some(_)) =
            (start.fixed(), count.fixed(), self.shape()[axis].fixed())
        {
            self.probe()
                .and_then(|layout| layout.slice(axis, Slice { start, count, step }))
                .during("slice")?;
        }
        if (step, &count) == (1, &self.shape()[axis]) && start == 0 {
            return Ok(self.clone());
        }
        let mut shape = self.shape().to_vec();
        shape[axis] = count;
        self.view(View::Slice { axis, start, step }, shape)
    }

    /// Exchanges two axes.
    pub fn swap_axes(&self, first: isize, second: isize) -> Result<Self> {
        let mut order: Vec<isize> = (0..self.rank() as isize).collect();
        order.swap(
            self.axis("swap_axes", first)?,
            self.axis("swap_axes", second)?,
        );
        self.permute(order)
    }

    /// Exchanges the last two axes.
    pub fn transpose(&self) -> Result<Self> {
        self.swap_axes(-1, -2)
    }

    /// Moves one axis to another place, and keeps the order of the rest.
    pub fn move_axis(&self, from: isize, to: isize) -> Result<Self> {
        let mut order: Vec<isize> = (0..self.rank() as isize).collect();
        let moved = order.remove(self.axis("move_axis", from)?);
        order.insert(self.axis("move_axis", to)?, moved);
        self.permute(order)
    }

    /// Adds an axis of size one, which becomes the result's `axis`.
    pub fn unsqueeze(&self, axis: isize) -> Result<Self> {
        let mut shape = self.shape().to_vec();
        shape.insert(
            resolve_axis(axis, self.rank() + 1).during("unsqueeze")?,
            1.into(),
        );
        self.reshape(shape)
    }

    /// Removes an axis of size one.
    pub fn squeeze(&self, axis: isize) -> Result<Self> {
        let mut shape = self.shape().to_vec();
        let size = shape
            .remove(self.axis("squeeze", axis)?)
            .require_fixed("squeeze")?;
        ErrorKind::expect_size("size of the axis", 1, size).during("squeeze")?;
        self.reshape(shape)
    }

    /// Merges the axes from `first` on into one.
    pub fn flatten_from(&self, first: isize) -> Result<Self> {
        let (kept, merged) = self.shape().split_at(self.axis("flatten", first)?);
        self.reshape(kept.iter().cloned().chain([merged.iter().product()]))
    }

    /// All the elements, along one axis.
    pub fn flatten(&self) -> Result<Self> {
        self.reshape([self.shape().iter().product::<Dim>()])
    }

    /// A range of one axis. Negative bounds count from the end, and bounds past an end are
    /// taken as that end, except along an open axis.
    pub fn slice(&self, axis: isize, range: impl RangeBounds<isize>) -> Result<Self> {
        self.slice_by(axis, range, 1)
    }

    /// Every `step`th index of a range: from its first, or for a negative step from its last.
    pub fn slice_by(
        &self,
        axis: isize,
        range: impl RangeBounds<isize>,
        step: isize,
    ) -> Result<Self> {
        let size = &self.shape()[self.axis("slice", axis)?];
        let resolve = |index: isize, past: usize| match size.fixed() {
            Some(size) => (if index < 0 {
                (size + past).saturating_add_signed(index)
            } else {
                index as usize + past
            })
            .min(size)
            .into(),
            None if index < 0 => size.clone() + past - index.unsigned_abs(),
            None => Dim::from(index as usize + past),
        };
        let bound = |bound: Bound<&isize>, is_end: bool| match bound {
            Bound::Included(&index) => resolve(index, is_end.into()),
            Bound::Excluded(&index) => resolve(index, (!is_end).into()),
            Bound::Unbounded => {
                if is_end {
                    size.clone()
                } else {
                    0.into()
                }
            }
        };
        let (start, end) = (
            bound(range.start_bound(), false),
            bound(range.end_bound(), true),
        );
        if start
            .fixed()
            .zip(end.fixed())
            .is_some_and(|(start, end)| start >= end)
        {
            return self.strided_slice(axis, 0, 0, step);
        }
        let distance = step.unsigned_abs().max(1);
        let count = (end.clone() - &start + (distance - 1)) / distance;
        self.strided_slice(axis, if step > 0 { start } else { end - 1 }, count, step)
    }

    /// One index of an axis, without that axis.
    pub fn select(&self, axis: isize, index: isize) -> Result<Self> {
        let size = self.shape()[self.axis("select", axis)?].clone();
        if let Some(size) = size
            .fixed()
            .filter(|&size| resolve_axis(index, size).is_err())
        {
            return Err(ErrorKind::IndexOutOfBounds {
                index: index as i64,
                size,
            }
            .into())
            .during("select");
        }
        self.strided_slice(
            axis,
            if index < 0 {
                size - index.unsigned_abs()
            } else {
                index.unsigned_abs().into()
            },
            1,
            1,
        )?
        .squeeze(axis)
    }

    /// Reverses one axis.
    pub fn flip(&self, axis: isize) -> Result<Self> {
        self.slice_by(axis, .., -1)
    }

    /// Consecutive pieces of one axis, whose sizes add up to its own.
    pub fn split(
        &self,
        axis: isize,
        sizes: impl IntoIterator<Item: Into<Dim>>,
    ) -> Result<Vec<Self>> {
        let (mut start, mut pieces) = (Dim::from(0), Vec::new());
        for size in sizes.into_iter().map(Into::into) {
            pieces.push(self.strided_slice(axis, &start, &size, 1)?);
            start = start + size;
        }
        let mut covered = self.shape().to_vec();
        covered[self.axis("split", axis)?] = start;
        if covered == self.shape() {
            Ok(pieces)
        } else {
            Err(self.incompatible("split", &covered))
        }
    }

    /// `count` equal pieces of one axis.
    pub fn chunk(&self, axis: isize, count: usize) -> Result<Vec<Self>> {
        let size = self.shape()[self.axis("chunk", axis)?].clone() / count.max(1);
        self.split(axis, vec![size; count])
    }

    /// Both tensors, broadcast to the shape that they have in common.
    pub fn broadcast_with(&self, operation: &'static str, other: &Self) -> Result<[Self; 2]> {
        let shape = broadcast_shape(self.shape(), other.shape());
        let shape = shape.ok_or_else(|| self.incompatible(operation, other.shape()))?;
        Ok([self.broadcast_to(&shape)?, other.broadcast_to(&shape)?])
    }

    /// The error for an operation that cannot join this tensor's shape with another.
    pub fn incompatible(&self, operation: &'static str, other: &[Dim]) -> Error {
        Error::IncompatibleShapes {
            operation,
            left: self.shape().to_vec(),
            right: other.to_vec(),
        }
    }

    /// A dense layout for the core's checks, with one standing for each open size.
    pub(super) fn probe(&self) -> tensorplan_core::Result<LayoutBuf<MAX_RANK>> {
        let shape: Vec<usize> = self
            .shape()
            .iter()
            .map(|size| size.fixed().unwrap_or(1))
            .collect();
        LayoutBuf::dense(self.dtype(), &shape)
    }

    fn view(&self, view: View<Dim>, shape: Vec<Dim>) -> Result<Self> {
        Self::apply(Op::View(view), &[self], self.dtype(), shape)
    }

    fn view_if_changed(&self, view: View<Dim>, shape: Vec<Dim>) -> Result<Self> {
        if shape == self.shape() {
            Ok(self.clone())
        } else {
            self.view(view, shape)
        }
    }
}

/// NumPy's rule. An open size matches only itself and one.
pub(super) fn broadcast_shape(left: &[Dim], right: &[Dim]) -> Option<Vec<Dim>> {
    let (longer, shorter) = if left.len() >= right.len() {
        (left, right)
    } else {
        (right, left)
    };
    let mut shape = longer.to_vec();
    for (size, other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
        if *size == 1 {
            *size = other.clone();
        } else if size != other && *other != 1 {
            return None;
        }
    }
    Some(shape)
}
