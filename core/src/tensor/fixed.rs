//! Tensors that own their elements without a heap.

use super::view::check_fit;
use super::{Input, Layout, LayoutBuf, Output, View, ViewMut};
use crate::{Element, ErrorKind, Result};

/// A row-major tensor of up to `CAPACITY` elements and `RANK` axes, stored inline.
///
/// ```
/// use tensorplan_core::tensor::FixedTensor;
///
/// let mut tensor = FixedTensor::<i8, 16, 2>::zeros(&[2, 3])?;
/// tensor.as_mut_slice()[4] = 7;
/// assert_eq!(tensor.view().get(&[1, 1]), Some(7));
/// # Ok::<(), tensorplan_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct FixedTensor<T, const CAPACITY: usize, const RANK: usize> {
    elements: [T; CAPACITY],
    layout: LayoutBuf<RANK>,
}

impl<T: Element, const CAPACITY: usize, const RANK: usize> FixedTensor<T, CAPACITY, RANK> {
    /// A tensor of zeros.
    pub fn zeros(shape: &[usize]) -> Result<Self> {
        let layout = LayoutBuf::dense(T::DTYPE, shape)?;
        let elements = [T::zeroed(); CAPACITY];
        check_fit(&elements, layout.layout())?;
        Ok(Self { elements, layout })
    }

    /// A copy of `elements`, in row-major order.
    pub fn from_slice(elements: &[T], shape: &[usize]) -> Result<Self> {
        let mut tensor = Self::zeros(shape)?;
        ErrorKind::expect_size("elements", tensor.layout().elements(), elements.len())?;
        tensor.as_mut_slice().copy_from_slice(elements);
        Ok(tensor)
    }

    /// The dtype and shape.
    pub fn layout(&self) -> Layout<'_> {
        self.layout.layout()
    }

    /// The elements, in row-major order.
    pub fn as_slice(&self) -> &[T] {
        &self.elements[..self.layout().elements()]
    }

    /// The elements, in row-major order.
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        let count = self.layout().elements();
        &mut self.elements[..count]
    }

    /// A view, to transpose, slice or broadcast.
    pub fn view(&self) -> View<'_, T, RANK> {
        View::checked(&self.elements, self.layout)
    }

    /// A mutable view.
    pub fn view_mut(&mut self) -> ViewMut<'_, T, RANK> {
        ViewMut::checked(&mut self.elements, self.layout)
    }

    /// The tensor as a backend reads it.
    pub fn as_input(&self) -> Input<'_> {
        Input::new(self.layout(), bytemuck::cast_slice(&self.elements))
    }

    /// The tensor as a backend writes it.
    pub fn as_output(&mut self) -> Output<'_> {
        Output::new(
            self.layout.layout(),
            bytemuck::cast_slice_mut(&mut self.elements),
        )
    }
}
