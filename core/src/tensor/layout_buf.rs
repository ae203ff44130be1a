//! Owned layouts, and the operations that make one view from another.

use super::{Layout, Shape};
use crate::{DType, ErrorKind, Result};

/// A [`Layout`] of up to `RANK` axes, owned.
///
/// ```
/// use tensorplan_core::{DType, tensor::LayoutBuf};
///
/// let transposed = LayoutBuf::<2>::dense(DType::F32, &[2, 3])?.permute(&[1, 0])?;
/// assert_eq!(transposed.layout().strides(), [1, 3]);
/// # Ok::<(), tensorplan_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct LayoutBuf<const RANK: usize> {
    dtype: DType,
    shape: Shape<RANK>,
    strides: [isize; RANK],
    offset: usize,
}

/// `count` indices of an axis: `start`, `start + step`, and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Slice {
    pub start: usize,
    pub count: usize,
    pub step: isize,
}

impl<const RANK: usize> LayoutBuf<RANK> {
    /// Row-major, without gaps.
    pub fn dense(dtype: DType, shape: &[usize]) -> Result<Self> {
        let shape = Shape::new(shape)?;
        let mut strides = [0; RANK];
        let mut stride = 1;
        for (slot, &size) in strides.iter_mut().zip(shape.iter()).rev() {
            *slot = stride;
            stride *= size as isize;
        }
        Ok(Self {
            dtype,
            shape,
            strides,
            offset: 0,
        })
    }

    /// Any strides, in elements. They may be zero or negative.
    pub fn strided(
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
        offset: usize,
    ) -> Result<Self> {
        ErrorKind::expect_size("number of strides", shape.len(), strides.len())?;
        let mut layout = Self::dense(dtype, shape)?;
        if layout.shape.elements() == 0 {
            return Ok(layout);
        }
        let (mut lowest, mut highest) = (offset as i128, offset as i128);
        for (axis, (&size, &stride)) in shape.iter().zip(strides).enumerate() {
            let span = (size as i128 - 1) * stride as i128;
            lowest += span.min(0);
            highest += span.max(0);
            layout.strides[axis] = if size > 1 { stride } else { 0 };
        }
        ErrorKind::InvalidLayout("strides lead out of the addressable range")
            .unless(lowest >= 0 && highest < isize::MAX as i128 / 16)?;
        Ok(Self { offset, ..layout })
    }

    /// An owned copy of `layout`.
    pub fn copy_of(layout: Layout<'_>) -> Result<Self> {
        let mut copy = Self::dense(layout.dtype, layout.shape)?;
        copy.strides[..layout.rank()].copy_from_slice(layout.strides);
        Ok(Self {
            offset: layout.offset,
            ..copy
        })
    }

    /// The form that kernels take.
    pub fn layout(&self) -> Layout<'_> {
        Layout {
            dtype: self.dtype,
            shape: &self.shape,
            strides: &self.strides[..self.shape.len()],
            offset: self.offset,
        }
    }

    /// Reorders the axes: axis `i` of the result is axis `order[i]` of this one.
    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        let rank = self.shape.len();
        ErrorKind::expect_size("axes in the permutation", rank, order.len())?;
        let mut permuted = *self;
        for (to, &from) in order.iter().enumerate() {
            ErrorKind::InvalidAxis {
                axis: from as isize,
                rank,
            }
            .unless(from < rank)?;
            ErrorKind::InvalidProblem("the permutation names an axis twice")
                .unless(!order[..to].contains(&from))?;
            permuted.shape.sizes_mut()[to] = self.shape[from];
            permuted.strides[to] = self.strides[from];
        }
        Ok(permuted)
    }

    /// Keeps some indices of one axis.
    pub fn slice(&self, axis: usize, slice: Slice) -> Result<Self> {
        let rank = self.shape.len();
        ErrorKind::InvalidAxis {
            axis: axis as isize,
            rank,
        }
        .unless(axis < rank)?;
        let mut sliced = *self;
        sliced.shape.sizes_mut()[axis] = slice.count;
        if slice.count == 0 {
            return Ok(sliced);
        }
        let size = self.shape[axis];
        let last = slice.start as i128 + (slice.count as i128 - 1) * slice.step as i128;
        ErrorKind::InvalidProblem("a slice's step is zero").unless(slice.step != 0)?;
        ErrorKind::InvalidProblem("a slice reaches outside its axis")
            .unless(slice.start < size && (0..size as i128).contains(&last))?;
        sliced.offset = self
            .offset
            .wrapping_add_signed(slice.start as isize * self.strides[axis]);
        if slice.count > 1 {
            sliced.strides[axis] *= slice.step;
        }
        Ok(sliced)
    }

    /// Repeats axes of size one, and adds leading axes, as NumPy does.
    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        let added = shape.len().checked_sub(self.shape.len());
        let added = added.ok_or(ErrorKind::InvalidProblem("a broadcast cannot remove axes"))?;
        let mut strides = [0; RANK];
        let target = Shape::new(shape)?;
        for (axis, &size) in self.shape.iter().enumerate() {
            if size != 1 {
                ErrorKind::expect_size("size of a broadcast axis", shape[added + axis], size)?;
                strides[added + axis] = self.strides[axis];
            }
        }
        Ok(Self {
            shape: target,
            strides,
            ..*self
        })
    }

    /// The same elements in the same row-major order, under another shape.
    /// `None` means that no strides express it, so it takes a copy.
    pub fn reshape(&self, shape: &[usize]) -> Result<Option<Self>> {
        let mut reshaped = Self::dense(self.dtype, shape)?;
        let elements = self.shape.elements();
        ErrorKind::expect_size("elements of a reshape", elements, reshaped.shape.elements())?;
        if elements == 0 {
            return Ok(Some(reshaped));
        }
        reshaped.offset = self.offset;
        // From the innermost axis out, carve each new axis from a run of evenly
        // spaced elements, and lengthen the run by old axes that continue it.
        let mut old = (0..self.shape.len())
            .rev()
            .filter(|&axis| self.shape[axis] > 1);
        let (mut run, mut stride) = (1, 1);
        for (axis, &size) in shape.iter().enumerate().rev() {
            while run % size != 0 {
                let Some(next) = old.next() else {
                    return Ok(None);
                };
                if run == 1 {
                    stride = self.strides[next];
                } else if self.strides[next] != stride * run as isize {
                    return Ok(None);
                }
                run *= self.shape[next];
            }
            reshaped.strides[axis] = stride;
            run /= size;
            stride *= size as isize;
        }
        Ok(Some(reshaped))
    }
}

impl<const RANK: usize> PartialEq for LayoutBuf<RANK> {
    fn eq(&self, other: &Self) -> bool {
        self.layout() == other.layout()
    }
}
