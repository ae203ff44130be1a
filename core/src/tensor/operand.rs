//! The untyped operands that backends take.

use super::Layout;
use crate::{ErrorKind, Result};

/// An operand that a backend reads: a layout, in a borrowed buffer.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    pub(super) layout: Layout<'a>,
    pub(super) start: *const u8,
    pub(super) bytes: usize,
}

/// An operand that a backend writes.
#[derive(Debug)]
pub struct Output<'a>(pub(super) Input<'a>);

impl<'a> Input<'a> {
    /// A backend checks that the layout fits the buffer.
    pub fn new(layout: Layout<'a>, memory: &'a [u8]) -> Self {
        Self {
            layout,
            start: memory.as_ptr(),
            bytes: memory.len(),
        }
    }

    /// Where the elements lie in the buffer.
    pub fn layout(&self) -> Layout<'a> {
        self.layout
    }

    /// The start of the layout's [reach](Layout::reach). Once [`Self::check`] has
    /// passed, the elements there may be read for `'a`.
    pub fn address(&self) -> *const u8 {
        self.start.wrapping_add(self.layout.byte_reach().start)
    }

    /// Checks that the buffer is long enough, and aligned for the dtype.
    pub fn check(&self) -> Result<()> {
        let dtype = self.layout.dtype();
        let (needed, got) = (self.layout.reach().end, self.bytes / dtype.size());
        ErrorKind::BufferTooSmall { needed, got }.unless(needed <= got)?;
        let is_aligned = needed == 0 || self.start.addr().is_multiple_of(dtype.alignment());
        ErrorKind::MisalignedOperand {
            needed: dtype.alignment(),
        }
        .unless(is_aligned)
    }

    /// The bytes of the elements, if they are dense and [`Self::check`] passes.
    #[allow(unsafe_code)]
    pub fn dense_bytes(&self) -> Option<&'a [u8]> {
        // SAFETY: every byte of the reach belongs to an element, and lies in the buffer.
        let bytes =
            || unsafe { core::slice::from_raw_parts(self.address(), self.layout.dense_bytes()) };
        (self.layout.is_dense() && self.check().is_ok()).then(bytes)
    }

    /// Another layout of some of the same elements.
    pub(crate) fn part<'b>(&self, layout: Layout<'b>) -> Input<'b>
    where
        'a: 'b,
    {
        Input {
            layout,
            start: self.start,
            bytes: self.bytes,
        }
    }
}

impl<'a> Output<'a> {
    /// A backend checks that the layout fits the buffer.
    pub fn new(layout: Layout<'a>, memory: &'a mut [u8]) -> Self {
        Self(Input {
            layout,
            bytes: memory.len(),
            start: memory.as_mut_ptr(),
        })
    }

    /// Where the elements lie in the buffer.
    pub fn layout(&self) -> Layout<'a> {
        self.0.layout
    }

    /// See [`Input::address`]. The elements there may be written too.
    pub fn address(&mut self) -> *mut u8 {
        self.0.address().cast_mut()
    }

    /// The same operand, to be read.
    pub fn as_input(&self) -> Input<'_> {
        self.0
    }

    /// The same operand, for a shorter time.
    pub fn reborrow(&mut self) -> Output<'_> {
        Output(self.0)
    }

    /// Another layout of some of the same elements.
    pub(crate) fn part<'b>(&'b mut self, layout: Layout<'b>) -> Output<'b> {
        Output(self.0.part(layout))
    }
}
