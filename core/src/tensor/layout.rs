//! Where a tensor's elements lie in a buffer.

use crate::DType;
use core::ops::Range;

/// A dtype, a shape, and the position of every element: the one at index `i` is
/// element `offset + Σ i[axis] · strides[axis]` of the buffer.
///
/// It is lent by a [`LayoutBuf`](super::LayoutBuf), which has checked that no such
/// position is negative or overflows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout<'a> {
    pub(super) dtype: DType,
    pub(super) shape: &'a [usize],
    pub(super) strides: &'a [isize],
    pub(super) offset: usize,
}

impl<'a> Layout<'a> {
    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &'a [usize] {
        self.shape
    }

    /// The distance in elements between neighbours along each axis.
    pub fn strides(&self) -> &'a [isize] {
        self.strides
    }

    /// The position of the element whose indices are all zero.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// The bytes of a dense copy.
    pub fn dense_bytes(&self) -> usize {
        self.elements() * self.dtype.size()
    }

    /// Whether the elements follow each other in row-major order, without gaps.
    pub fn is_dense(&self) -> bool {
        let mut expected = 1;
        self.elements() == 0
            || self.axes().rev().all(|(size, stride)| {
                let in_order = size == 1 || stride == expected;
                expected *= size as isize;
                in_order
            })
    }

    /// Whether the axes from `first` on are one evenly spaced run.
    pub fn merges_from(&self, first: usize) -> bool {
        let moving = self.axes().skip(first).filter(|&(size, _)| size > 1);
        let mut neighbours = moving.clone().zip(moving.skip(1));
        neighbours.all(|((_, outer), (size, inner))| outer == inner.wrapping_mul(size as isize))
    }

    /// Whether it is certain that no two elements share a position.
    pub fn is_writable(&self) -> bool {
        self.elements() == 0 || never_collide(self.axes())
    }

    /// The smallest range of positions that holds every element.
    pub fn reach(&self) -> Range<usize> {
        if self.elements() == 0 {
            return 0..0;
        }
        let mut reach = self.offset..self.offset + 1;
        for (size, stride) in self.axes() {
            let span = (size - 1) * stride.unsigned_abs();
            if stride < 0 {
                reach.start -= span;
            } else {
                reach.end += span;
            }
        }
        reach
    }

    /// [`Self::reach`] in bytes.
    pub fn byte_reach(&self) -> Range<usize> {
        let reach = self.reach();
        reach.start * self.dtype.size()..reach.end * self.dtype.size()
    }

    /// The offset within [`Self::reach`], which is the memory that a kernel is handed.
    pub fn offset_in_reach(&self) -> usize {
        if self.elements() == 0 {
            0
        } else {
            self.offset - self.reach().start
        }
    }

    /// The position of the element at `index`, or `None` if there is no such element.
    pub fn position(&self, index: &[usize]) -> Option<usize> {
        if index.len() != self.rank() {
            return None;
        }
        self.axes()
            .zip(index)
            .try_fold(self.offset, |position, ((size, stride), &index)| {
                (index < size).then(|| position.wrapping_add_signed(index as isize * stride))
            })
    }

    fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + Clone + 'a {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }
}

/// Whether each axis, given as a size and a stride, steps past all that the finer ones cover.
pub(crate) fn never_collide(axes: impl Iterator<Item = (usize, isize)> + Clone) -> bool {
    let moving = axes
        .map(|(size, stride)| (size, stride.unsigned_abs()))
        .enumerate()
        .filter(|(_, (size, _))| *size > 1);
    moving.clone().all(|(axis, (_, stride))| {
        let finer = moving
            .clone()
            .filter(|&(other, (_, other_stride))| other != axis && other_stride <= stride);
        stride > finer.map(|(_, (size, stride))| (size - 1) * stride).sum()
    })
}
