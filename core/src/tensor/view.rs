//! Borrowed tensors: typed views for users, and the untyped operands of backends.

use super::{Layout, LayoutBuf, Slice};
use crate::{Element, ErrorKind, Result};

/// An operand that a backend reads. `M` is the backend's kind of memory.
#[derive(Debug)]
pub struct Input<'a, M: ?Sized = [u8]> {
    /// Where the elements lie in `memory`.
    pub layout: Layout<'a>,
    /// The buffer.
    pub memory: &'a M,
}

/// An operand that a backend writes.
#[derive(Debug)]
pub struct Output<'a, M: ?Sized = [u8]> {
    /// Where the elements lie in `memory`.
    pub layout: Layout<'a>,
    /// The buffer.
    pub memory: &'a mut M,
}

impl<M: ?Sized> Clone for Input<'_, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M: ?Sized> Copy for Input<'_, M> {}

impl<M: ?Sized> Output<'_, M> {
    /// The same operand, to be read.
    pub fn as_input(&self) -> Input<'_, M> {
        Input {
            layout: self.layout,
            memory: self.memory,
        }
    }

    /// The same operand, for a shorter time.
    pub fn reborrow(&mut self) -> Output<'_, M> {
        Output {
            layout: self.layout,
            memory: self.memory,
        }
    }
}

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
    pub(super) elements: &'a [T],
    pub(super) layout: LayoutBuf<RANK>,
}

/// A strided view of mutably borrowed elements.
#[derive(Debug)]
pub struct ViewMut<'a, T, const RANK: usize> {
    pub(super) elements: &'a mut [T],
    pub(super) layout: LayoutBuf<RANK>,
}

impl<'a, T: Element, const RANK: usize> View<'a, T, RANK> {
    /// A row-major view of the start of `elements`.
    pub fn new(elements: &'a [T], shape: &[usize]) -> Result<Self> {
        Self::with_layout(elements, LayoutBuf::dense(T::DTYPE, shape)?)
    }

    /// A view with any layout that stays within `elements`.
    pub fn with_layout(elements: &'a [T], layout: LayoutBuf<RANK>) -> Result<Self> {
        check_fit(elements, layout.layout())?;
        Ok(Self { elements, layout })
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
        Some(self.elements[self.layout().position(index)?])
    }

    /// Where the elements lie.
    pub fn layout(&self) -> Layout<'_> {
        self.layout.layout()
    }

    /// The view as a backend takes it.
    pub fn as_input(&self) -> Input<'_> {
        Input {
            layout: self.layout(),
            memory: bytemuck::cast_slice(self.elements),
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
        Ok(Self { elements, layout })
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
        Some(&mut self.elements[position])
    }

    /// Where the elements lie.
    pub fn layout(&self) -> Layout<'_> {
        self.layout.layout()
    }

    /// The view as a backend takes it.
    pub fn as_output(&mut self) -> Output<'_> {
        Output {
            layout: self.layout.layout(),
            memory: bytemuck::cast_slice_mut(self.elements),
        }
    }
}

pub(super) fn check_fit<T: Element>(elements: &[T], layout: Layout<'_>) -> Result<()> {
    ErrorKind::expect_dtype(T::DTYPE, layout.dtype())?;
    let (needed, got) = (layout.reach().end, elements.len());
    ErrorKind::BufferTooSmall { needed, got }.unless(needed <= got)
}
