//! The geometry of a window that slides over a batch of images.

use crate::descriptor::Window;
use bytemuck::{Pod, Zeroable};
use core::ops::Range;

/// No product of sizes in a sound header exceeds this, which leaves room to
/// multiply by element widths and tile sizes without overflow.
const PRODUCT_LIMIT: u64 = 1 << (usize::BITS * 3 / 4);

/// Whether the factors are all positive, and their product small enough to compute with.
pub fn is_sound_product<const N: usize>(factors: [usize; N]) -> bool {
    let product = factors
        .iter()
        .fold(1u64, |all, &factor| all.saturating_mul(factor as u64));
    (1..=PRODUCT_LIMIT).contains(&product)
}

/// A window's movement along one axis.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct AxisSweep {
    input: u32,
    output: u32,
    size: u32,
    stride: u32,
    dilation: u32,
    before: u32,
}

impl AxisSweep {
    fn new(window: &Window, input: usize) -> Option<Self> {
        Some(Self {
            input: input.try_into().ok()?,
            output: window.output_size(input).ok()?.try_into().ok()?,
            size: window.size as u32,
            stride: window.stride as u32,
            dilation: if window.size > 1 {
                window.dilation as u32
            } else {
                1
            },
            before: window.padding[0] as u32,
        })
    }

    /// The length of the input.
    pub fn input(&self) -> usize {
        self.input as usize
    }

    /// The number of positions of the window.
    pub fn output(&self) -> usize {
        self.output as usize
    }

    /// The number of taps.
    pub fn size(&self) -> usize {
        self.size as usize
    }

    /// The distance between two positions.
    pub fn stride(&self) -> usize {
        self.stride as usize
    }

    /// The distance between two taps.
    pub fn dilation(&self) -> usize {
        self.dilation as usize
    }

    /// The length of the padded input that `positions` neighbouring windows cover.
    pub fn span_of(&self, positions: usize) -> usize {
        (positions - 1) * self.stride() + (self.size() - 1) * self.dilation() + 1
    }

    /// The length of the padded input that all the windows cover.
    pub fn span(&self) -> usize {
        self.span_of(self.output())
    }

    /// The part of [`Self::span`] that is input and not padding.
    pub fn interior(&self) -> Range<usize> {
        let (before, span) = (self.before as usize, self.span());
        before.min(span)..(before + self.input()).min(span)
    }

    /// Whether any window reaches the padding.
    pub fn is_padded(&self) -> bool {
        self.interior() != (0..self.span())
    }

    /// Whether each output comes from the input at the same index, and no other.
    pub fn is_pointwise(&self) -> bool {
        self.size == 1
            && self.before == 0
            && self.output == self.input
            && self.span() == self.input()
    }

    /// The input index for an index of the padded input, unless that is padding.
    #[inline(always)]
    pub fn unpadded(&self, padded: usize) -> Option<usize> {
        Some(padded.wrapping_sub(self.before as usize)).filter(|&index| index < self.input())
    }

    /// The input index under a tap at a position, unless that is padding.
    #[inline(always)]
    pub fn source(&self, position: usize, tap: usize) -> Option<usize> {
        self.unpadded(position * self.stride() + tap * self.dilation())
    }

    /// The first input index under the window at a position, and the number of
    /// taps from there on that are not padding.
    #[inline(always)]
    pub fn clipped(&self, position: usize) -> (usize, usize) {
        let (start, before) = (position * self.stride(), self.before as usize);
        let taps_below = |bound: usize| bound.saturating_sub(start).div_ceil(self.dilation());
        let taps = taps_below(before)..taps_below(before + self.input()).min(self.size());
        (start + taps.start * self.dilation() - before, taps.len())
    }

    fn is_sound(&self) -> bool {
        is_sound_product([self.output(), self.stride()])
            && is_sound_product([self.size(), self.dilation()])
            && u64::from(self.before) <= PRODUCT_LIMIT
    }
}

/// A window's movement over `[batch, height, width, channels]`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Sweep {
    /// Along the height.
    pub rows: AxisSweep,
    /// Along the width.
    pub columns: AxisSweep,
    batch: u32,
    channels: u32,
}

impl Sweep {
    /// `None` if the sizes are too large for the kernels' arithmetic.
    pub fn new(window: &[Window; 2], image: &[usize]) -> Option<Self> {
        Some(Self {
            rows: AxisSweep::new(&window[0], image[1])?,
            columns: AxisSweep::new(&window[1], image[2])?,
            batch: image[0].try_into().ok()?,
            channels: image[3].try_into().ok()?,
        })
    }

    /// The number of images.
    pub fn batch(&self) -> usize {
        self.batch as usize
    }

    /// The channels of the input.
    pub fn channels(&self) -> usize {
        self.channels as usize
    }

    /// The number of taps of the window.
    pub fn taps(&self) -> usize {
        self.rows.size() * self.columns.size()
    }

    /// The elements of one input row.
    pub fn row_elements(&self) -> usize {
        self.columns.input() * self.channels()
    }

    /// The elements of the input.
    pub fn input_elements(&self) -> usize {
        self.batch() * self.rows.input() * self.row_elements()
    }

    /// The output rows of all images.
    pub fn output_rows(&self) -> usize {
        self.batch() * self.rows.output()
    }

    /// The output pixels of all images.
    pub fn output_pixels(&self) -> usize {
        self.output_rows() * self.columns.output()
    }

    /// Whether each output pixel comes from the input pixel at the same place alone.
    pub fn is_pointwise(&self) -> bool {
        self.rows.is_pointwise() && self.columns.is_pointwise()
    }

    /// Turns images of one row into images of one column, which is the same memory.
    pub fn stand_upright(&mut self) {
        if self.rows.input == 1 && self.rows.is_pointwise() {
            core::mem::swap(&mut self.rows, &mut self.columns);
        }
    }

    /// Treats the pixels of a pointwise sweep as one image, `width` wide, if they
    /// fill its rows evenly.
    pub fn regroup(&mut self, width: usize) {
        let axis = |length| AxisSweep::new(&Window::of(1), length);
        let pixels = self.output_pixels();
        if let Some((rows, columns)) = axis(pixels / width).zip(axis(width))
            && self.is_pointwise()
            && pixels.is_multiple_of(width)
        {
            *self = Self {
                rows,
                columns,
                batch: 1,
                ..*self
            };
        }
    }

    /// Whether kernels can compute with these sizes, for this many output channels.
    pub fn is_sound(&self, filters: usize) -> bool {
        let (rows, columns) = (&self.rows, &self.columns);
        rows.is_sound()
            && columns.is_sound()
            && is_sound_product([self.batch(), rows.input(), columns.input(), self.channels()])
            && is_sound_product([self.batch(), rows.output(), columns.output(), filters])
            && is_sound_product([rows.span(), columns.span(), self.channels().max(filters)])
    }
}
