//! Typed views of borrowed elements. They hold an address and not a slice, since what
//! lies between a strided view's elements may belong to someone else.
#![allow(unsafe_code)]

use super::{Input, Layout, LayoutBuf, Output, Slice};
use crate::{Element, ErrorKind, Result};
use core::marker::PhantomData;

/// A strided view of borrowed elements.
///
/// ```
/// use tensorplan_core::tensor::View;
///
/// let matrix = View::<i32, 2>::new(&[1, 2, 3, 4, 5, 6], &[2, 3])?;
/// assert_eq!(matrix.permute(&[1, 0])?.get(&[2, 0]), Some(3));
/// # Ok::<(), tensorplan_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct View<'a, T, const RANK: usize> {
    start: *const T,
    layout: LayoutBuf<RANK>,
    elements: PhantomData<&'a [T]>,
}

/// A strided view of mutably borrowed elements.
#[derive(Debug)]
pub struct ViewMut<'a, T, const RANK: usize> {
    start: *mut T,
    layout: LayoutBuf<RANK>,
    elements: PhantomData<&'a mut [T]>,
}

// SAFETY: a view is a shared borrow of its elements.
unsafe impl<T: Sync, const RANK: usize> Send for View<'_, T, RANK> {}
// SAFETY: as for `Send`.
unsafe impl<T: Sync, const RANK: usize> Sync for View<'_, T, RANK> {}
// SAFETY: a mutable view is an exclusive borrow of its elements.
unsafe impl<T: Send, const RANK: usize> Send for ViewMut<'_, T, RANK> {}

impl<'a, T: Element, const RANK: usize> View<'a, T, RANK> {
    /// A row-major view of the start of `elements`.
    pub fn new(elements: &'a [T], shape: &[usize]) -> Result<Self> {
        Self::with_layout(elements, LayoutBuf::dense(T::DTYPE, shape)?)
    }

    /// A view with any layout that stays within `elements`.
    pub fn with_layout(elements: &'a [T], layout: LayoutBuf<RANK>) -> Result<Self> {
        check_fit(elements, layout.layout())?;
        Ok(Self::checked(elements, layout))
    }

    /// A view of elements that are not one slice. `start` is position zero of `layout`.
    ///
    /// # Safety
    ///
    /// `layout` must have the dtype of `T`, and its elements must be aligned, in one
    /// allocation, and readable and unchanged for `'a`.
    pub unsafe fn from_raw(start: *const T, layout: LayoutBuf<RANK>) -> Self {
        Self {
            start,
            layout,
            elements: PhantomData,
        }
    }

    pub(super) fn checked(elements: &'a [T], layout: LayoutBuf<RANK>) -> Self {
        Self {
            start: elements.as_ptr(),
            layout,
            elements: PhantomData,
        }
    }

    /// See [`LayoutBuf::permute`].
    pub fn permute(self, order: &[usize]) -> Result<Self> {
        Ok(Self {
            layout: self.layout.permute(order)?,
            ..self
        })
    }

    /// See [`LayoutBuf::slice`].
    pub fn slice(self, axis: usize, slice: Slice) -> Result<Self> {
        Ok(Self {
            layout: self.layout.slice(axis, slice)?,
            ..self
        })
    }

    /// See [`LayoutBuf::broadcast`].
    pub fn broadcast(self, shape: &[usize]) -> Result<Self> {
        Ok(Self {
            layout: self.layout.broadcast(shape)?,
            ..self
        })
    }

    /// See [`LayoutBuf::reshape`]. Fails where that would take a copy.
    pub fn reshape(self, shape: &[usize]) -> Result<Self> {
        let needs_copy = ErrorKind::InvalidLayout("this view cannot be reshaped without a copy");
        Ok(Self {
            layout: self.layout.reshape(shape)?.ok_or(needs_copy)?,
            ..self
        })
    }

    /// The element at `index`, if there is one.
    pub fn get(&self, index: &[usize]) -> Option<T> {
        // SAFETY: the position is that of one of the elements.
        Some(unsafe { *self.start.add(self.layout().position(index)?) })
    }

    /// Where the elements lie.
    pub fn layout(&self) -> Layout<'_> {
        self.layout.layout()
    }

    /// The view as a backend takes it.
    pub fn as_input(&self) -> Input<'_> {
        Input {
            layout: self.layout(),
            start: self.start.cast(),
            bytes: self.layout().byte_reach().end,
        }
    }
}

impl<'a, T: Element, const RANK: usize> ViewMut<'a, T, RANK> {
    /// A row-major view of the start of `elements`.
    pub fn new(elements: &'a mut [T], shape: &[usize]) -> Result<Self> {
        Self::with_layout(elements, LayoutBuf::dense(T::DTYPE, shape)?)
    }

    /// A view with any layout that stays within `elements`.
    pub fn with_layout(elements: &'a mut [T], layout: LayoutBuf<RANK>) -> Result<Self> {
        check_fit(elements, layout.layout())?;
        Ok(Self::checked(elements, layout))
    }

    /// A view of elements that are not one slice. `start` is position zero of `layout`.
    ///
    /// # Safety
    ///
    /// `layout` must have the dtype of `T`, and its elements must be aligned, in one
    /// allocation, and writable, and nobody else's, for `'a`.
    pub unsafe fn from_raw(start: *mut T, layout: LayoutBuf<RANK>) -> Self {
        Self {
            start,
            layout,
            elements: PhantomData,
        }
    }

    pub(super) fn checked(elements: &'a mut [T], layout: LayoutBuf<RANK>) -> Self {
        Self {
            start: elements.as_mut_ptr(),
            layout,
            elements: PhantomData,
        }
    }

    /// See [`LayoutBuf::permute`].
    pub fn permute(self, order: &[usize]) -> Result<Self> {
        Ok(Self {
            layout: self.layout.permute(order)?,
            ..self
        })
    }

    /// See [`LayoutBuf::slice`].
    pub fn slice(self, axis: usize, slice: Slice) -> Result<Self> {
        Ok(Self {
            layout: self.layout.slice(axis, slice)?,
            ..self
        })
    }

    /// The element at `index`, if there is one.
    pub fn get_mut(&mut self, index: &[usize]) -> Option<&mut T> {
        let position = self.layout().position(index)?;
        // SAFETY: the position is that of one of the elements.
        Some(unsafe { &mut *self.start.add(position) })
    }

    /// Where the elements lie.
    pub fn layout(&self) -> Layout<'_> {
        self.layout.layout()
    }

    /// The view as a backend takes it.
    pub fn as_output(&mut self) -> Output<'_> {
        Output(Input {
            layout: self.layout(),
            start: self.start.cast(),
            bytes: self.layout().byte_reach().end,
        })
    }
}

pub(super) fn check_fit<T: Element>(elements: &[T], layout: Layout<'_>) -> Result<()> {
    ErrorKind::expect_dtype(T::DTYPE, layout.dtype())?;
    let (needed, got) = (layout.reach().end, elements.len());
    ErrorKind::BufferTooSmall { needed, got }.unless(needed <= got)
}
