//! Operations that move no data.

use super::Tensor;
use crate::error::During;
use crate::ir::{Op, View};
use crate::{Dim, Error, Result};
use tensorplan_core::ErrorKind;
use tensorplan_core::tensor::{LayoutBuf, MAX_RANK, Slice};

impl Tensor {
    /// The same elements in the same row-major order, under another shape.
    pub fn reshape(&self, shape: impl IntoIterator<Item: Into<Dim>>) -> Result<Self> {
        let shape: Vec<Dim> = shape.into_iter().map(Into::into).collect();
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

    /// Both tensors, broadcast to the shape that they have in common.
    pub(crate) fn broadcast_with(
        &self,
        operation: &'static str,
        other: &Self,
    ) -> Result<[Self; 2]> {
        let shape = broadcast_shape(self.shape(), other.shape());
        let shape = shape.ok_or_else(|| self.incompatible(operation, other.shape()))?;
        Ok([self.broadcast_to(&shape)?, other.broadcast_to(&shape)?])
    }

    pub(crate) fn incompatible(&self, operation: &'static str, other: &[Dim]) -> Error {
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
