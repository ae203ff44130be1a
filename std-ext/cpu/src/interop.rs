//! Views of `ndarray` arrays and `faer` matrices, with any strides and no copy.
#![allow(unsafe_code)]

use tensorplan_core::tensor::{LayoutBuf, MAX_RANK, View, ViewMut};
use tensorplan_core::{Element, Result};

/// Another library's borrowed tensor, which can be lent on as a [`View`].
pub trait IntoView<'a, T> {
    /// The same elements, where they are.
    fn into_view(self) -> Result<View<'a, T, MAX_RANK>>;
}

/// As [`IntoView`], for an output.
pub trait IntoViewMut<'a, T> {
    /// The same elements, where they are.
    fn into_view_mut(self) -> Result<ViewMut<'a, T, MAX_RANK>>;
}

/// The layout whose position zero is the lowest element, and that element's address.
fn from_first<T: Element>(
    first: *const T,
    shape: &[usize],
    strides: &[isize],
) -> Result<(*mut T, LayoutBuf<MAX_RANK>)> {
    let below =
        |(&size, &stride): (&usize, &isize)| size.saturating_sub(1) * stride.min(0).unsigned_abs();
    let offset = if shape.contains(&0) {
        0
    } else {
        shape.iter().zip(strides).map(below).sum()
    };
    Ok((
        first.wrapping_sub(offset).cast_mut(),
        LayoutBuf::strided(T::DTYPE, shape, strides, offset)?,
    ))
}

#[cfg(feature = "ndarray")]
impl<'a, T: Element, D: ndarray::Dimension> IntoView<'a, T> for ndarray::ArrayView<'a, T, D> {
    fn into_view(self) -> Result<View<'a, T, MAX_RANK>> {
        let (start, layout) = from_first(self.as_ptr(), self.shape(), self.strides())?;
        // SAFETY: the array view borrows exactly these elements.
        Ok(unsafe { View::from_raw(start, layout) })
    }
}

#[cfg(feature = "ndarray")]
impl<'a, T: Element, D: ndarray::Dimension> IntoViewMut<'a, T> for ndarray::ArrayViewMut<'a, T, D> {
    fn into_view_mut(mut self) -> Result<ViewMut<'a, T, MAX_RANK>> {
        let (start, layout) = from_first(self.as_mut_ptr(), self.shape(), self.strides())?;
        // SAFETY: the array view borrows exactly these elements, and is given up.
        Ok(unsafe { ViewMut::from_raw(start, layout) })
    }
}

#[cfg(feature = "faer")]
impl<'a, T: Element> IntoView<'a, T> for faer::MatRef<'a, T> {
    fn into_view(self) -> Result<View<'a, T, MAX_RANK>> {
        let (start, layout) = from_first(
            self.as_ptr(),
            &[self.nrows(), self.ncols()],
            &[self.row_stride(), self.col_stride()],
        )?;
        // SAFETY: the matrix borrows exactly these elements.
        Ok(unsafe { View::from_raw(start, layout) })
    }
}

#[cfg(feature = "faer")]
impl<'a, T: Element> IntoViewMut<'a, T> for faer::MatMut<'a, T> {
    fn into_view_mut(self) -> Result<ViewMut<'a, T, MAX_RANK>> {
        let (start, layout) = from_first(
            self.as_ptr_mut(),
            &[self.nrows(), self.ncols()],
            &[self.row_stride(), self.col_stride()],
        )?;
        // SAFETY: the matrix borrows exactly these elements, and is given up.
        Ok(unsafe { ViewMut::from_raw(start, layout) })
    }
}
