//! The matrix product's inner loop, for any dtype.

use super::{Finish, Loops, MAX_LANES};
use crate::DType;
use crate::dispatch::with_type;
use crate::number::Number;
use core::ops::Range;

/// The rows of a register tile.
const ROWS: usize = 4;

/// How the columns of a right factor are grouped.
#[derive(Clone, Copy, Debug)]
pub struct Panel {
    /// A panel's rows are padded to a multiple of this.
    pub lanes: usize,
    /// The most columns of a panel; a multiple of `lanes`.
    pub width: usize,
}

impl Panel {
    /// The panel that [`multiply`] takes.
    pub const fn generic<L: Loops>() -> Self {
        let lanes = if L::LANES > 1 { MAX_LANES } else { 4 };
        Self {
            lanes,
            width: lanes,
        }
    }
}

/// `target (+)= left · right`. All distances are in elements, and columns are adjacent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Product<'a> {
    /// `rows` by `depth`.
    pub left: *const u8,
    /// Between two rows of `left`.
    pub left_pitch: isize,
    /// Takes the place of the pitch. Each row of `left` is then several runs of `depth`.
    pub offsets: Option<Offsets<'a>>,
    /// The first panel, which is `depth` by up to [`Panel::width`].
    pub right: *const u8,
    /// Between two rows of a panel.
    pub right_pitch: isize,
    /// Between two panels.
    pub panel_step: usize,
    /// `rows` by `columns`.
    pub target: *mut u8,
    /// Between two rows of `target`.
    pub target_pitch: isize,
    /// The rows of the result.
    pub rows: usize,
    /// The columns of the result: whole vectors, unless the loops [finish](Loops::finishes).
    pub columns: usize,
    /// The length of each sum. It may be zero.
    pub depth: usize,
    /// Whether the product is added to the target, rather than written over it.
    pub accumulates: bool,
    /// What is done to the sums before they are stored.
    pub finish: Finish,
    /// The next block of the right factor.
    pub prefetch: Prefetch,
}

/// Where the windows lie, in elements from some start.
#[derive(Clone, Copy, Debug)]
pub struct Offsets<'a> {
    /// The window for each row of the result.
    pub windows: &'a [isize],
    /// Each run of adjacent elements, within a window.
    pub runs: &'a [isize],
}

/// Memory that is fetched into the second-level cache little by little, during other work.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Prefetch {
    pub start: *const u8,
    pub bytes: usize,
}

impl Prefetch {
    /// The share of some rows out of `all`.
    #[inline]
    pub fn part(self, rows: Range<usize>, all: usize) -> Self {
        let each = if self.bytes == 0 {
            0
        } else {
            self.bytes.div_ceil(all)
        };
        Self {
            start: self.start.wrapping_add(rows.start * each),
            bytes: rows.len() * each,
        }
    }
}

/// The product in plain Rust, for a [generic panel](Panel::generic).
///
/// # Safety
///
/// As for [`Loops::multiply`].
pub unsafe fn multiply<L: Loops>(dtype: DType, product: &Product<'_>) {
    with_type!(L, [integer real complex] dtype, T => if const { size_of::<T>() >= 4 } {
        // SAFETY: the caller's promise.
        unsafe { L::vectorize(#[inline(always)] || multiply_as::<L, T>(product)) }
    });
}

#[inline(always)]
unsafe fn multiply_as<L: Loops, T: Number>(product: &Product<'_>) {
    let mut row = 0;
    while row < product.rows {
        let is_whole = product.rows - row >= ROWS;
        for panel in 0..product.columns / Panel::generic::<L>().width {
            // SAFETY: the tile lies within the product.
            unsafe {
                if is_whole {
                    tile::<L, T, ROWS>(product, row, panel)
                } else {
                    tile::<L, T, 1>(product, row, panel)
                }
            }
        }
        row += if is_whole { ROWS } else { 1 };
    }
}

#[inline(always)]
unsafe fn tile<L: Loops, T: Number, const HEIGHT: usize>(
    product: &Product<'_>,
    row: usize,
    panel: usize,
) {
    let width = Panel::generic::<L>().width;
    let mut sums = [[T::ZERO; MAX_LANES]; HEIGHT];
    // SAFETY: the caller's tile lies within the product.
    unsafe {
        let left = product
            .left
            .cast::<T>()
            .wrapping_offset(row as isize * product.left_pitch);
        let mut right = product
            .right
            .cast::<T>()
            .wrapping_add(panel * product.panel_step);
        for step in 0..product.depth {
            for (row, sums) in sums.iter_mut().enumerate() {
                let factor = *left.offset(row as isize * product.left_pitch).add(step);
                (0..width)
                    .for_each(|lane| sums[lane] = sums[lane].plus(factor.times(*right.add(lane))));
            }
            right = right.wrapping_offset(product.right_pitch);
        }
        for (row, sums) in (row..).zip(&sums) {
            let target = product
                .target
                .cast::<T>()
                .offset(row as isize * product.target_pitch)
                .add(panel * width);
            for (lane, &sum) in sums[..width].iter().enumerate() {
                *target.add(lane) = if product.accumulates {
                    (*target.add(lane)).plus(sum)
                } else {
                    sum
                };
            }
        }
    }
}
