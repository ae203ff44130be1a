//! The sizes of a tensor's axes.

use crate::{ErrorKind, Result};
use core::{fmt, ops};

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 32;

/// Up to `RANK` axis sizes, outermost first.
///
/// ```
/// let shape = tensorplan_core::tensor::Shape::<4>::new(&[2, 3])?;
/// assert_eq!((shape.len(), shape[1], shape.elements()), (2, 3, 6));
/// # Ok::<(), tensorplan_core::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Shape<const RANK: usize> {
    sizes: [usize; RANK],
    rank: usize,
}

impl<const RANK: usize> Shape<RANK> {
    /// Fails if there are too many axes, or too many elements to count.
    pub fn new(sizes: &[usize]) -> Result<Self> {
        let (rank, limit) = (sizes.len(), RANK.min(MAX_RANK));
        ErrorKind::RankTooLarge { rank, limit }.unless(rank <= limit)?;
        element_count(sizes)?;
        let mut shape = Self {
            sizes: [0; RANK],
            rank,
        };
        shape.sizes[..rank].copy_from_slice(sizes);
        Ok(shape)
    }

    /// The product of the sizes.
    pub fn elements(&self) -> usize {
        self.iter().product()
    }

    pub(super) fn sizes_mut(&mut self) -> &mut [usize] {
        &mut self.sizes[..self.rank]
    }
}

impl<const RANK: usize> ops::Deref for Shape<RANK> {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.sizes[..self.rank]
    }
}

impl<const RANK: usize> PartialEq for Shape<RANK> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<const RANK: usize> Eq for Shape<RANK> {}

impl<const RANK: usize> fmt::Debug for Shape<RANK> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(formatter)
    }
}

/// The product of `sizes`.
///
/// Fails unless the non-zero sizes multiply to a count whose bytes fit an `isize`
/// in any dtype, so that no product of a checked shape's sizes can overflow.
pub fn element_count(sizes: &[usize]) -> Result<usize> {
    let bound = sizes
        .iter()
        .try_fold(1usize, |count, &size| count.checked_mul(size.max(1)));
    ErrorKind::InvalidLayout("the shape has too many elements to address")
        .unless(bound.is_some_and(|count| count <= isize::MAX as usize / 16))?;
    Ok(sizes.iter().product())
}

/// The index of `axis`, which counts from the end when it is negative.
pub fn resolve_axis(axis: isize, rank: usize) -> Result<usize> {
    let index = if axis < 0 {
        rank.checked_add_signed(axis)
    } else {
        Some(axis as usize)
    };
    index
        .filter(|&index| index < rank)
        .ok_or(ErrorKind::InvalidAxis { axis, rank }.into())
}
