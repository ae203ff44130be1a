//! Copies the input of a band into scratch, padded and in the form of words.
//!
//! Every store is a whole vector. What one writes past the end of a row is padding, and rows
//! go in order, so it is either right or written again.

use super::geometry::Geometry;
use super::packing::pack_word;
use crate::arch::{INPUT_OFFSET, Int8Isa, load, store};
use fearless_simd::prelude::*;
use std::ops::Range;
use tensorplan_core::kernel::int8::ConvHeader;

pub struct Stager<'a, S: Int8Isa> {
    simd: S,
    header: &'a ConvHeader,
    geometry: &'a Geometry,
    /// The input's zero point, as it is and staged.
    zero_point: S::i8s,
    padding: S::u8s,
    /// Where the input starts in the band's first row.
    interior: *mut u8,
    /// The input pixels that a staged row takes.
    width: usize,
}

/// Stages `count` adjacent elements, and writes up to a vector of others after them.
#[inline(always)]
pub unsafe fn stage_run<S: Int8Isa>(simd: S, source: *const i8, target: *mut u8, count: usize) {
    let whole = count - count % S::i8s::LEN;
    // SAFETY: the caller has the elements, and room for them.
    unsafe {
        for at in (0..whole).step_by(S::i8s::LEN) {
            simd.stage(load(simd, source.add(at)), target.add(at * 4 / S::DEPTH));
        }
        if whole < count {
            simd.stage(
                simd.load_first(source.add(whole), count - whole),
                target.add(whole * 4 / S::DEPTH),
            );
        }
    }
}

/// Which of a vector's elements are among the first `count`.
#[inline(always)]
fn first<S: Int8Isa>(simd: S, count: usize) -> S::mask8s {
    S::u8s::from_fn(simd, |lane| lane as u8).simd_lt(count.min(S::u8s::LEN) as u8)
}

impl<'a, S: Int8Isa> Stager<'a, S> {
    /// Writes the left and right padding, which staging then leaves alone.
    /// `band` must be as large as the geometry asks.
    #[inline(always)]
    pub unsafe fn new(
        simd: S,
        header: &'a ConvHeader,
        geometry: &'a Geometry,
        band: *mut u8,
    ) -> Self {
        let (pixels, zero_point) = (header.sweep.columns.interior(), header.input_zero_point());
        let word = pack_word::<S>(|_| i32::from(zero_point) + INPUT_OFFSET);
        let padding = S::i32s::splat(simd, word).to_bytes();
        let [start, end] = [pixels.start, pixels.end].map(|pixel| pixel * geometry.pixel_bytes);
        let (row_bytes, rows) = (geometry.row_bytes, geometry.staged_rows);
        // SAFETY: the band has room for the left padding of one more row, and slack.
        unsafe {
            for at in (0..start).step_by(S::u8s::LEN) {
                store(padding, band.add(at));
            }
            // A row's right padding and the next one's left are one run.
            for at in (end..row_bytes + start).step_by(S::u8s::LEN) {
                for row in 0..rows {
                    store(padding, band.add(at + row * row_bytes));
                }
            }
            Self {
                simd,
                header,
                geometry,
                zero_point: S::i8s::splat(simd, zero_point),
                padding,
                interior: band.add(start),
                width: pixels.len(),
            }
        }
    }

    /// Stages the input under some output rows of `image`.
    #[inline(always)]
    pub unsafe fn stage<const DEPTHWISE: bool>(&self, image: *const i8, output_rows: Range<usize>) {
        let header = self.header;
        // SAFETY: the caller has the image.
        unsafe {
            match DEPTHWISE {
                false => self.stage_rows(image, output_rows),
                true if header.filters() == header.groups() => {
                    self.stage_words::<false>(image, output_rows)
                }
                true => self.stage_words::<true>(image, output_rows),
            }
        }
    }

    /// A convolution's words are neighbours in a row.
    #[inline(always)]
    unsafe fn stage_rows(&self, image: *const i8, output_rows: Range<usize>) {
        let (simd, sweep, row_bytes) = (self.simd, self.header.sweep, self.geometry.row_bytes);
        let (top, count) = (
            output_rows.start * sweep.rows.stride(),
            sweep.rows.span_of(output_rows.len()),
        );
        let (pitch, length) = (sweep.row_elements(), self.width * sweep.channels());
        let are_adjacent = length == pitch && row_bytes == length * 4 / S::DEPTH;
        if are_adjacent
            && let Some(row) = sweep
                .rows
                .unpadded(top)
                .filter(|row| row + count <= sweep.rows.input())
        {
            // SAFETY: the rows lie in the image, and the band has slack.
            return unsafe {
                stage_run(simd, image.add(row * pitch), self.interior, count * length)
            };
        }
        let (whole, rest) = (length - length % S::i8s::LEN, length % S::i8s::LEN);
        let (is_real, available) = (first(simd, rest), sweep.rows.input() * pitch);
        // A window of one row leaves out those between its positions.
        let step = if sweep.rows.size() == 1 {
            sweep.rows.stride()
        } else {
            1
        };
        for index in (0..count).step_by(step) {
            // SAFETY: source rows lie in the image, and staged rows in the band.
            unsafe {
                let target = self.interior.add(index * row_bytes);
                let Some(start) = sweep.rows.unpadded(top + index).map(|row| row * pitch) else {
                    for at in (0..length * 4 / S::DEPTH).step_by(S::u8s::LEN) {
                        store(self.padding, target.add(at));
                    }
                    continue;
                };
                stage_run(simd, image.add(start), target, whole);
                if rest > 0 {
                    let last = simd.load_first(image.add(start + whole), available - start - whole);
                    simd.stage(
                        is_real.select(last, self.zero_point),
                        target.add(whole * 4 / S::DEPTH),
                    );
                }
            }
        }
    }

    /// A depthwise convolution's words are neighbours in a column, with each input channel
    /// repeated for every filter that reads it. Rows are short, so it goes down them, in strips.
    #[inline(always)]
    unsafe fn stage_words<const REPEATS: bool>(&self, image: *const i8, output_rows: Range<usize>) {
        let (simd, geometry, axis) = (self.simd, self.geometry, self.header.sweep.rows);
        let (pitch, row_bytes) = (self.header.sweep.row_elements(), geometry.row_bytes);
        let words = self.width * self.header.filters();
        let repeat = if REPEATS {
            self.header.group_filters()
        } else {
            1
        };
        let word_rows = axis.size().div_ceil(S::DEPTH);
        let (positions, words_each) = match geometry.row_step == row_bytes {
            true => (
                output_rows.len() + (word_rows - 1) * geometry.word_rows_apart,
                1,
            ),
            false => (output_rows.len(), word_rows),
        };
        let position_step = axis.stride() * pitch;
        let top = (output_rows.start * position_step).wrapping_sub(axis.interior().start * pitch);
        // The last strip goes first, as it is the one that may run into the next row.
        for at in (0..words.div_ceil(S::i8s::LEN))
            .rev()
            .map(|strip| strip * S::i8s::LEN)
        {
            let top = top.wrapping_add(at / repeat);
            let mut strip = Strip::<S, REPEATS> {
                image,
                available: axis.input() * pitch,
                offset: top,
                step: axis.dilation() * pitch,
                is_real: first(simd, words - at),
                spread: S::u8s::from_fn(simd, |lane| ((at % repeat + lane) / repeat) as u8),
                padding: self.zero_point,
                rows: [self.zero_point; 4],
                target: self.interior.wrapping_add(4 * at),
                row_bytes,
            };
            // SAFETY: the strip reads only the image, and these rows lie in the band.
            unsafe {
                // Where windows overlap, the rows that they share stay in registers.
                match (words_each, axis.dilation(), axis.stride()) {
                    (1, 1, 1) => strip.slide::<1>(simd, positions),
                    (1, 1, 2) => strip.slide::<2>(simd, positions),
                    _ => {
                        for position in 0..positions {
                            strip.offset = top.wrapping_add(position * position_step);
                            for _ in 0..words_each {
                                strip.take(simd, S::DEPTH);
                                strip.put(simd);
                            }
                        }
                    }
                }
            }
        }
    }
}

/// One vector's width of an image, on its way down the rows.
struct Strip<S: Int8Isa, const REPEATS: bool> {
    image: *const i8,
    available: usize,
    /// Of the next row. Those above the image wrap round, so one comparison tells all padding.
    offset: usize,
    step: usize,
    is_real: S::mask8s,
    /// The input element of each lane, if they are repeated.
    spread: S::u8s,
    padding: S::i8s,
    /// The last `DEPTH` rows that were taken.
    rows: [S::i8s; 4],
    target: *mut u8,
    row_bytes: usize,
}

impl<S: Int8Isa, const REPEATS: bool> Strip<S, REPEATS> {
    #[inline(always)]
    unsafe fn slide<const STRIDE: usize>(&mut self, simd: S, positions: usize) {
        // SAFETY: the caller has room for this many rows.
        unsafe {
            self.take(simd, S::DEPTH - STRIDE);
            for _ in 0..positions {
                self.take(simd, STRIDE);
                self.put(simd);
            }
        }
    }

    #[inline(always)]
    unsafe fn take(&mut self, simd: S, count: usize) {
        for _ in 0..count {
            let mut row = self.padding;
            if self.offset < self.available {
                // SAFETY: the load stays within the image.
                let elements = unsafe {
                    simd.load_first(self.image.add(self.offset), self.available - self.offset)
                };
                row = self.is_real.select(
                    if REPEATS {
                        elements.swizzle_dyn(self.spread)
                    } else {
                        elements
                    },
                    row,
                );
            }
            let [_, second, third, fourth] = self.rows;
            self.rows = [second, third, fourth, fourth];
            self.rows[S::DEPTH - 1] = simd.out_of_order(row ^ i8::MIN);
            self.offset = self.offset.wrapping_add(self.step);
        }
    }

    #[inline(always)]
    unsafe fn put(&mut self, simd: S) {
        // SAFETY: the row lies in the band, which has slack.
        unsafe {
            self.target
                .cast::<[S::i32s; 4]>()
                .write_unaligned(simd.interleave(self.rows))
        };
        self.target = self.target.wrapping_add(self.row_bytes);
    }
}
