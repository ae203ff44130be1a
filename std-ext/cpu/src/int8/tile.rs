//! The inner loop: sums for some pixels by some columns, requantised in their registers.

use super::packing::Layer;
use super::requantize::{Form, clamp, load_rescale, rescale};
use super::unroll::unrolled;
use crate::arch::{Int8Isa, load, load_row, store};
use fearless_simd::prelude::*;
use std::slice;
use tensorplan_core::fixed_point::OutputRange;

/// A block of columns, and the staged input that it reads.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub staged: *const u8,
    /// The byte offsets of a window's words.
    pub words: &'a [u32],
    /// The row of biases, and a row of weights for each word.
    pub packed: *const i32,
    /// The first column's rescales, and the distance to the next one's.
    pub rescales: *const i32,
    pub rescale_step: usize,
    pub columns: usize,
    pub form: Form,
    pub range: OutputRange,
}

/// Pixels that are still to be computed, and where their results go.
#[derive(Clone, Copy)]
pub struct Pixels<'a> {
    /// The byte offset of each one's window.
    pub offsets: &'a [u32],
    /// Results go column by column within each pixel, and every four vectors make one store.
    pub target: *mut i8,
    /// The distance between two stores.
    pub step: usize,
}

impl Block<'_> {
    /// The block of a group from `first_column` on, in the packed bytes of a convolution.
    #[inline(always)]
    pub unsafe fn new<S: Int8Isa>(
        layer: &Layer,
        packed: *const u8,
        staged: *const u8,
        group: usize,
        first_column: usize,
    ) -> Self {
        let Layer {
            conv,
            geometry,
            form,
        } = layer;
        let column = group * geometry.columns + first_column;
        // SAFETY: the packed bytes are as the geometry says, and have this column.
        unsafe {
            Self {
                staged,
                words: slice::from_raw_parts(packed.cast(), geometry.words()),
                packed: packed
                    .add(geometry.weights_start)
                    .cast::<i32>()
                    .add(column * geometry.column_lanes::<S>()),
                rescales: packed
                    .add(geometry.rescales_start)
                    .cast::<i32>()
                    .add(column * geometry.rescale_step),
                rescale_step: geometry.rescale_step,
                columns: S::TILE_VECTORS.min(geometry.columns - first_column),
                form: *form,
                range: conv.output,
            }
        }
    }

    /// The fewest pixels whose results are whole stores.
    pub fn granule(&self) -> usize {
        4 >> self.columns.trailing_zeros()
    }

    /// Computes a multiple of [`Self::granule`] pixels, in the largest tiles that fit.
    #[inline(always)]
    pub unsafe fn compute<S: Int8Isa, const DEPTHWISE: bool>(
        &self,
        simd: S,
        pixels: &mut Pixels<'_>,
    ) {
        if self.form == Form::SCALAR {
            // SAFETY: the same contract.
            return unsafe { self.compute_scalars::<S, DEPTHWISE>(simd, pixels) };
        }
        let is_wide = S::TILE_VECTORS == 4;
        while !pixels.offsets.is_empty() {
            // SAFETY: each arm has at least as many pixels as a tile takes.
            unsafe {
                match (self.columns, pixels.offsets.len()) {
                    (4, 6..) if is_wide => self.sweep::<S, DEPTHWISE, 6, 4>(simd, pixels),
                    (4, 4..) if is_wide => self.sweep::<S, DEPTHWISE, 4, 4>(simd, pixels),
                    (4, 3) if is_wide => self.sweep::<S, DEPTHWISE, 3, 4>(simd, pixels),
                    (4, 2) if is_wide => self.sweep::<S, DEPTHWISE, 2, 4>(simd, pixels),
                    (4, _) if is_wide => self.sweep::<S, DEPTHWISE, 1, 4>(simd, pixels),
                    (3, 8..) if is_wide => self.sweep::<S, DEPTHWISE, 8, 3>(simd, pixels),
                    (3, _) if is_wide => self.sweep::<S, DEPTHWISE, 4, 3>(simd, pixels),
                    (2, 8..) if is_wide => self.sweep::<S, DEPTHWISE, 8, 2>(simd, pixels),
                    (2, 6..) if !is_wide => self.sweep::<S, DEPTHWISE, 6, 2>(simd, pixels),
                    (2, 4..) => self.sweep::<S, DEPTHWISE, 4, 2>(simd, pixels),
                    (2, _) => self.sweep::<S, DEPTHWISE, 2, 2>(simd, pixels),
                    (_, 8..) => self.sweep::<S, DEPTHWISE, 8, 1>(simd, pixels),
                    _ => self.sweep::<S, DEPTHWISE, 4, 1>(simd, pixels),
                }
            }
        }
    }

    /// Takes whole tiles off the front of `pixels`. Out of line, so that it has all the registers.
    #[inline(never)]
    unsafe fn sweep<
        S: Int8Isa,
        const DEPTHWISE: bool,
        const PIXELS: usize,
        const COLUMNS: usize,
    >(
        &self,
        simd: S,
        pixels: &mut Pixels<'_>,
    ) {
        simd.vectorize(
            #[inline(always)]
            || {
                let (
                    block,
                    Pixels {
                        offsets,
                        mut target,
                        step,
                    },
                ) = (*self, *pixels);
                let (tiles, offsets) = offsets.as_chunks::<PIXELS>();
                for tile in tiles {
                    // SAFETY: the caller has room for the results of all pixels.
                    unsafe {
                        let sums = block.multiply::<S, DEPTHWISE, PIXELS, COLUMNS>(simd, tile);
                        block.finish::<S, COLUMNS, PIXELS, COLUMNS>(simd, sums, target, step);
                    }
                    target = target.wrapping_add(PIXELS * COLUMNS / 4 * step);
                }
                *pixels = Pixels {
                    offsets,
                    target,
                    step,
                };
            },
        );
    }

    #[inline(always)]
    unsafe fn multiply<
        S: Int8Isa,
        const DEPTHWISE: bool,
        const PIXELS: usize,
        const COLUMNS: usize,
    >(
        &self,
        simd: S,
        offsets: &[u32; PIXELS],
    ) -> [[S::i32s; COLUMNS]; PIXELS] {
        let lanes = S::i32s::LEN;
        // SAFETY: the offsets were checked against the geometry, whose band has slack for
        // the loads of the last column.
        unsafe {
            let mut windows = [self.staged; PIXELS];
            for (window, &offset) in windows.iter_mut().zip(offsets) {
                *window = window.add(offset as usize);
            }
            let mut row = self.packed;
            let mut sums = [load_row::<S, S::i32s, COLUMNS>(simd, row); PIXELS];
            std::hint::assert_unchecked(!self.words.is_empty());
            for &word in self.words {
                row = row.add(COLUMNS * lanes);
                let weights = load_row::<S, S::i32s, COLUMNS>(simd, row);
                for (sums, window) in sums.iter_mut().zip(windows) {
                    let inputs = window.add(word as usize).cast::<i32>();
                    for (column, sum) in sums.iter_mut().enumerate() {
                        let inputs = load_inputs::<S, DEPTHWISE>(simd, inputs, column * lanes);
                        *sum = simd.dot(*sum, inputs, weights[column]);
                    }
                }
            }
            sums
        }
    }

    /// Requantises and stores the first `COLUMNS` sums of each pixel. Any others fill the store.
    #[inline(always)]
    pub unsafe fn finish<
        S: Int8Isa,
        const COLUMNS: usize,
        const PIXELS: usize,
        const WIDTH: usize,
    >(
        &self,
        simd: S,
        sums: [[S::i32s; WIDTH]; PIXELS],
        target: *mut i8,
        step: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.form {
                Form::RECTIFIED => {
                    self.finish_as::<S, false, COLUMNS, PIXELS, WIDTH>(simd, sums, target, step)
                }
                _ => self.finish_as::<S, true, COLUMNS, PIXELS, WIDTH>(simd, sums, target, step),
            }
        }
    }

    #[inline(always)]
    unsafe fn finish_as<
        S: Int8Isa,
        const SIGNED: bool,
        const COLUMNS: usize,
        const PIXELS: usize,
        const WIDTH: usize,
    >(
        &self,
        simd: S,
        mut sums: [[S::i32s; WIDTH]; PIXELS],
        target: *mut i8,
        step: usize,
    ) {
        unrolled::<COLUMNS>(
            #[inline(always)]
            |column| {
                // SAFETY: each column has its rescales.
                let constants =
                    unsafe { load_rescale(simd, self.rescales.add(column * self.rescale_step)) };
                unrolled::<PIXELS>(
                    #[inline(always)]
                    |pixel| {
                        sums[pixel][column] =
                            rescale::<S, SIGNED>(simd, &constants, sums[pixel][column]);
                    },
                );
            },
        );
        unrolled::<PIXELS>(
            #[inline(always)]
            |index| {
                let Some(&four) = sums.as_flattened().as_chunks().0.get(index) else {
                    return;
                };
                let bytes = simd.in_order(simd.pack(four));
                let bytes = if SIGNED {
                    clamp::<S>(bytes, self.range)
                } else {
                    bytes
                };
                // SAFETY: the caller has room for it.
                unsafe { store(bytes, target.add(index * step)) };
            },
        );
    }
}

/// A convolution gives every lane the same word of input; a depthwise one, its own.
#[inline(always)]
pub unsafe fn load_inputs<S: Int8Isa, const DEPTHWISE: bool>(
    simd: S,
    words: *const i32,
    first_lane: usize,
) -> S::i32s {
    // SAFETY: the caller has the words there.
    unsafe {
        match DEPTHWISE {
            true => load(simd, words.add(first_lane)),
            false => S::i32s::splat(simd, words.read_unaligned()),
        }
    }
}
