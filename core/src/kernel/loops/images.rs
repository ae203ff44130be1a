//! The inner loops over images that have their channels last.

use super::{Block, Finish, Product};
use core::ops::Range;

/// What a backend needs for the kernels that take channels last. Each function is safe to call if
/// the loops are available and its argument describes valid memory.
#[derive(Clone, Copy, Debug)]
pub struct ImageLoops {
    /// A product with offsets, in the panels of `f32`, whose elements are words of four bytes: unsigned
    /// on the left, and signed on the right. Sums are `i32`, and start from the first addend's one row, never from the target.
    pub multiply_words: unsafe fn(&Product<'_>),
    /// Combines the pixels under each window, channel by channel.
    pub sweep: unsafe fn(&Sweep),
    /// Evaluates a row of squares of pixels at Winograd's points.
    pub evaluate: unsafe fn(&Squares),
    /// Interpolates the results for a row of squares, and says whether all were finite.
    pub interpolate: unsafe fn(&Squares, &Finish) -> bool,
}

/// How a [`Sweep`] combines the pixels of a window.
#[derive(Clone, Copy, Debug)]
pub enum Combination {
    /// Their sum with weights, which have a row for each tap, padded to whole chunks.
    Weighted(*const f32),
    /// Their sum, over a divisor for each window.
    Mean(*const f32),
    /// The greatest, or NaN.
    Max,
}

/// How the windows of a [`Sweep`] move along one axis.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Slide {
    /// The pixels of the source, and the elements from one to the next.
    pub size: usize,
    pub step: isize,
    /// The pixel under the first window's first tap. It is negative on padding.
    pub first: isize,
    pub outputs: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
}

impl Slide {
    /// The pixel under a tap of a window.
    #[inline]
    pub fn index(&self, window: usize, tap: usize) -> isize {
        self.first + (window * self.stride + tap * self.dilation) as isize
    }

    /// The taps of a window that are not on padding.
    #[inline]
    pub fn taps_inside(&self, window: usize) -> Range<usize> {
        let below = |bound: isize| {
            let distance = (bound - self.index(window, 0)).max(0) as usize;
            if self.dilation == 1 {
                distance
            } else {
                distance.div_ceil(self.dilation)
            }
            .min(self.taps)
        };
        below(0)..below(self.size as isize)
    }
}

/// A depthwise convolution or a pool.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Sweep {
    pub source: *const f32,
    /// Along a row, and down the rows.
    pub axes: [Slide; 2],
    pub channels: usize,
    pub combination: Combination,
    /// A row for each window.
    pub target: Block,
    pub finish: Finish,
}

/// A row of the squares into which Winograd's method cuts a 3×3 convolution. One of `side²`
/// results reads `(side + 2)²` pixels, and has a value at as many points.
#[derive(Clone, Copy, Debug)]
pub struct Squares {
    /// 2 or 4.
    pub side: usize,
    /// The columns and rows of results, which the last squares may overhang.
    pub size: [usize; 2],
    /// The channels of the input, or the filters.
    pub channels: usize,
    /// The input or the results, with a row for each pixel.
    pub pixels: Block,
    /// The elements from one line of input to the next; or for results, the pixels.
    pub line: isize,
    /// The first square's channels at the first point, with room for whole chunks.
    pub values: *mut f32,
    /// The elements to the next square's values, and to those at the next point.
    pub steps: [usize; 2],
}

impl Squares {
    /// The points along each axis, but for infinity, which comes last. With 5/8 and 3/2 the
    /// rounding error is a fraction of that with 1 and 2.
    pub const fn points(side: usize) -> &'static [f32] {
        if side == 2 {
            &[0.0, 1.0, -1.0]
        } else {
            &[0.0, 0.625, -0.625, 1.5, -1.5]
        }
    }
}
