//! The inner loop: sums for some pixels by some columns, held in registers.

use crate::arch::{Int8Isa, load, load_row};
use fearless_simd::prelude::*;

/// The most sums of a tile, in vectors.
pub const TILE_SUMS: usize = 24;

/// A block of columns, and the staged input that it reads.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub staged: *const u8,
    /// The byte offsets of a window's words.
    pub words: &'a [u32],
    /// The row of biases, followed by a row of weights for each word.
    pub packed: *const i32,
    pub columns: usize,
}

impl Block<'_> {
    /// Computes the first few of `pixels`, and returns how many. Their sums go to
    /// `sums`, column by column within each pixel.
    #[inline(always)]
    pub unsafe fn multiply<S: Int8Isa, const DEPTHWISE: bool>(
        &self,
        simd: S,
        pixels: &[u32],
        sums: *mut S::i32s,
    ) -> usize {
        let is_wide = S::TILE_VECTORS == 4;
        // SAFETY: each arm has at least as many pixels as it takes.
        unsafe {
            match (self.columns, pixels.len()) {
                (1, 8..) => self.tile::<S, DEPTHWISE, 8, 1>(simd, pixels, sums),
                (1, _) => self.remainder::<S, DEPTHWISE, 1>(simd, pixels, sums),
                (2, 8..) if is_wide => self.tile::<S, DEPTHWISE, 8, 2>(simd, pixels, sums),
                (2, 6..) if !is_wide => self.tile::<S, DEPTHWISE, 6, 2>(simd, pixels, sums),
                (3, 8..) if is_wide => self.tile::<S, DEPTHWISE, 8, 3>(simd, pixels, sums),
                (3, _) if is_wide => self.remainder::<S, DEPTHWISE, 3>(simd, pixels, sums),
                (4, 6..) if is_wide => self.tile::<S, DEPTHWISE, 6, 4>(simd, pixels, sums),
                (4, _) if is_wide => self.remainder::<S, DEPTHWISE, 4>(simd, pixels, sums),
                _ => self.remainder::<S, DEPTHWISE, 2>(simd, pixels, sums),
            }
        }
    }

    #[inline(always)]
    unsafe fn remainder<S: Int8Isa, const DEPTHWISE: bool, const COLUMNS: usize>(
        &self,
        simd: S,
        pixels: &[u32],
        sums: *mut S::i32s,
    ) -> usize {
        // SAFETY: as in `multiply`.
        unsafe {
            match pixels.len() {
                4.. => self.tile::<S, DEPTHWISE, 4, COLUMNS>(simd, pixels, sums),
                3 => self.tile::<S, DEPTHWISE, 3, COLUMNS>(simd, pixels, sums),
                2 => self.tile::<S, DEPTHWISE, 2, COLUMNS>(simd, pixels, sums),
                _ => self.tile::<S, DEPTHWISE, 1, COLUMNS>(simd, pixels, sums),
            }
        }
    }

    /// A convolution gives every lane the same word of input; a depthwise one, its own.
    #[inline(always)]
    unsafe fn tile<S: Int8Isa, const DEPTHWISE: bool, const PIXELS: usize, const COLUMNS: usize>(
        &self,
        simd: S,
        pixels: &[u32],
        target: *mut S::i32s,
    ) -> usize {
        let lanes = S::i32s::LEN;
        // SAFETY: the offsets were checked against the geometry, whose band has slack for
        // the loads of the last column.
        unsafe {
            let mut windows = [self.staged; PIXELS];
            for (pixel, window) in windows.iter_mut().enumerate() {
                *window = window.add(*pixels.get_unchecked(pixel) as usize);
            }
            let mut row = self.packed;
            let mut sums = [load_row::<S, S::i32s, COLUMNS>(simd, row); PIXELS];
            for &word in self.words {
                row = row.add(COLUMNS * lanes);
                let weights = load_row::<S, S::i32s, COLUMNS>(simd, row);
                for (sums, window) in sums.iter_mut().zip(windows) {
                    let inputs = window.add(word as usize).cast::<i32>();
                    for (column, sum) in sums.iter_mut().enumerate() {
                        let inputs = match DEPTHWISE {
                            true => load(simd, inputs.add(column * lanes)),
                            false => S::i32s::splat(simd, inputs.read_unaligned()),
                        };
                        *sum = simd.dot(*sum, inputs, weights[column]);
                    }
                }
            }
            target.cast::<[[S::i32s; COLUMNS]; PIXELS]>().write(sums);
        }
        PIXELS
    }
}
