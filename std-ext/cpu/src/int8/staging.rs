//! Copies the input of a band into scratch, padded and in the form of words.

use super::geometry::Geometry;
use super::packing::pack_word;
use crate::arch::{Int8Isa, store};
use fearless_simd::prelude::*;
use std::ops::Range;
use tensorplan_core::kernel::int8::ConvHeader;

pub struct Stager<'a, S> {
    simd: S,
    header: &'a ConvHeader,
    geometry: &'a Geometry,
    band: *mut u8,
    /// Where the input starts within a staged row.
    interior_start: usize,
    /// The input elements that a staged row takes.
    interior_elements: usize,
}

impl<'a, S: Int8Isa> Stager<'a, S> {
    /// Writes the left and right padding, which staging then leaves alone.
    /// `scratch` must be as large as the geometry asks.
    #[inline(always)]
    pub unsafe fn new(
        simd: S,
        header: &'a ConvHeader,
        geometry: &'a Geometry,
        scratch: *mut u8,
    ) -> Self {
        let interior = header.sweep.columns.interior();
        let stager = Self {
            simd,
            header,
            geometry,
            band: scratch,
            interior_start: interior.start * geometry.pixel_bytes,
            interior_elements: interior.len() * header.sweep.channels(),
        };
        // SAFETY: the band's slack covers what `pad` adds, and the spare rows follow it.
        unsafe {
            if header.sweep.columns.is_padded() {
                stager.pad(scratch, geometry.band_bytes - 64);
            }
            if header.sweep.rows.is_padded() && geometry.spare_bytes > 0 {
                stager
                    .spare_row(0)
                    .write_bytes(header.input_zero_point() as u8, geometry.row_bytes / 4);
            }
        }
        stager
    }

    /// Fills `bytes`, and up to a vector more, with the staged zero point.
    #[inline(always)]
    unsafe fn pad(&self, target: *mut u8, bytes: usize) {
        let word = pack_word::<S>(|_| i32::from(self.header.input_zero_point()) + S::INPUT_OFFSET);
        let padding = S::i32s::splat(self.simd, word).to_bytes();
        for at in (0..bytes).step_by(S::u8s::LEN) {
            // SAFETY: the caller has room for it.
            unsafe { store(padding, target.add(at)) };
        }
    }

    /// Row 0 is all padding; the others hold input rows with their channels repeated.
    #[inline(always)]
    fn spare_row(&self, index: usize) -> *mut i8 {
        self.band
            .wrapping_add(self.geometry.band_bytes + index * self.geometry.row_bytes / 4)
            .cast()
    }

    /// Stages the input rows under some output rows of `image`.
    #[inline(always)]
    pub unsafe fn stage_rows(&self, image: *const i8, output_rows: Range<usize>) {
        let (sweep, row_bytes) = (&self.header.sweep, self.geometry.row_bytes);
        let (first, count) = (
            output_rows.start * sweep.rows.stride(),
            sweep.rows.span_of(output_rows.len()),
        );
        let are_adjacent =
            self.interior_elements == sweep.row_elements() && !sweep.columns.is_padded();
        let mut index = 0;
        while index < count {
            // SAFETY: source rows lie in the image, and staged rows in the band. Rows go in
            // order, so what `pad` writes past one is right or is written again.
            unsafe {
                let target = self.band.add(index * row_bytes);
                let Some(row) = sweep.rows.unpadded(first + index) else {
                    self.pad(target, row_bytes);
                    index += 1;
                    continue;
                };
                let rows = if are_adjacent {
                    (count - index).min(sweep.rows.input() - row)
                } else {
                    1
                };
                let source = image.add(row * sweep.row_elements());
                self.simd.stage(
                    source,
                    target.add(self.interior_start),
                    rows * self.interior_elements,
                );
                index += rows;
            }
        }
    }

    /// Stages, for each of some output rows, words of the input rows under it.
    #[inline(always)]
    pub unsafe fn stage_words(&self, image: *const i8, output_rows: Range<usize>) {
        let (sweep, repeat) = (&self.header.sweep, self.header.group_filters());
        let mut target = self.band.wrapping_add(self.interior_start);
        for y in output_rows {
            for first_tap in (0..sweep.rows.size()).step_by(S::DEPTH) {
                let mut rows = [image; 4];
                // SAFETY: as in `stage_rows`. Taps past the window's last have zero weights,
                // so any row serves for them.
                unsafe {
                    for (element, row) in rows[..S::DEPTH].iter_mut().enumerate() {
                        let tap = (first_tap + element).min(sweep.rows.size() - 1);
                        *row = match sweep
                            .rows
                            .source(y, tap)
                            .map(|row| image.add(row * sweep.row_elements()))
                        {
                            None => self.spare_row(0),
                            Some(source) if repeat == 1 => source,
                            Some(source) => repeat_channels(
                                source,
                                self.spare_row(1 + element),
                                self.interior_elements,
                                repeat,
                            ),
                        };
                    }
                    self.simd.interleave(
                        rows,
                        target.cast(),
                        self.interior_elements * repeat,
                        self.header.input_zero_point(),
                    );
                }
                target = target.wrapping_add(self.geometry.row_bytes);
            }
        }
    }
}

/// Writes each of `count` elements `repeat` times.
#[inline(never)]
unsafe fn repeat_channels(
    source: *const i8,
    target: *mut i8,
    count: usize,
    repeat: usize,
) -> *const i8 {
    for copy in 0..repeat {
        // SAFETY: the caller has room for all the copies.
        (0..count).for_each(|at| unsafe { *target.add(at * repeat + copy) = *source.add(at) });
    }
    target
}
