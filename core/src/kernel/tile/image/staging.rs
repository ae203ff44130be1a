//! Copies the input under a band into the form that inner loops take.

use super::bands::Bands;
use crate::DType;
use crate::kernel::loops::{self, Block, Loops, MAX_LANES, WIDEN};
use crate::kernel::tile::space::Tile;
use crate::kernel::tile::unfold::Axis;
use core::slice;

impl Bands {
    /// The first pixel under a band; or, if the padding is left to the inner loops and nothing is
    /// staged, `input`, which is the image's first element.
    pub unsafe fn fetch<L: Loops>(
        &self,
        scratch: *mut u8,
        input: *const u8,
        band: &Tile,
        padding: f32,
    ) -> *const f32 {
        let ([columns, rows], width) = (self.axes(), self.output()[0]);
        let top = (band.corner[1] / width) as u64 * rows.stride;
        let line = |index: isize| {
            input.wrapping_offset(
                index.wrapping_mul(rows.pitch as isize * self.dtype.size() as isize),
            )
        };
        if !self.is_staged() {
            return line(if self.pads { top as isize } else { 0 }).cast();
        }
        let (spans, step) = (
            [self.spans()[0], self.span(1, (band.size[1] / width) as u64)],
            self.steps()[1] as usize,
        );
        let (pixels, spare) = (
            scratch.cast::<f32>(),
            scratch.wrapping_add(self.buffers()[0]),
        );
        // SAFETY: scratch holds the spans, and only pixels of the input are read.
        unsafe {
            if spans[0] == 1 && columns.unpad(0).is_some() {
                self.stage_line::<L>(rows, [top, spans[1]], input, padding, pixels, spare);
            } else {
                for row in 0..spans[1] {
                    let target = pixels.add(row as usize * step);
                    match rows.unpad(top + row) {
                        Some(index) => self.stage_line::<L>(
                            columns,
                            [0, spans[0]],
                            line(index),
                            padding,
                            target,
                            spare,
                        ),
                        None => fill::<L>(target, step, padding),
                    }
                }
            }
            if self.dtype == DType::I8 {
                let words =
                    slice::from_raw_parts_mut(pixels.cast::<u32>(), spans[1] as usize * step);
                L::vectorize(
                    #[inline(always)]
                    || words.iter_mut().for_each(|word| *word ^= 0x8080_8080),
                );
            }
        }
        pixels
    }

    /// Stages `count` padded pixels along an axis, from `first` on.
    #[inline(always)]
    unsafe fn stage_line<L: Loops>(
        &self,
        axis: &Axis,
        [first, count]: [u64; 2],
        line: *const u8,
        padding: f32,
        target: *mut f32,
        spare: *mut u8,
    ) {
        let (channels, words, spacing) = (self.channels(), self.words(), axis.spacing as usize);
        let [start, end] = [first, first + count].map(|padded| axis.pixels_below(padded));
        let (pixels, lead) = (
            (end - start) as usize,
            (axis.before + start * axis.spacing)
                .saturating_sub(first)
                .min(count) as usize,
        );
        let source = Block {
            address: line.cast_mut(),
            strides: [self.channel_stride as isize, axis.pitch as isize],
        };
        let source = source.from([0, start as usize], self.dtype.size());
        // SAFETY: the caller's target has room for `count` pixels, and a chunk more.
        unsafe {
            fill::<L>(
                target,
                if spacing == 1 { lead } else { count as usize } * words,
                padding,
            );
            let first = target.add(lead * words).cast();
            if !self.dtype.is_narrow_float() {
                let bytes = self.dtype.size();
                loops::copy::<L>(
                    bytes,
                    source,
                    Block::rows(first, spacing * words * 4 / bytes),
                    [channels, pixels],
                );
            } else {
                loops::copy::<L>(
                    self.dtype.size(),
                    source,
                    Block::rows(spare, channels),
                    [channels, pixels],
                );
                loops::change_width::<L, WIDEN>(self.dtype, spare, first, channels * pixels);
            }
            if spacing == 1 {
                fill::<L>(
                    target.add((lead + pixels) * words),
                    (count as usize - lead - pixels) * words,
                    padding,
                );
            }
        }
    }
}

/// Writes whole chunks, so lines must be staged in order.
#[inline(always)]
unsafe fn fill<L: Loops>(target: *mut f32, count: usize, value: f32) {
    // SAFETY: the caller has room for `count` elements, and a chunk more.
    unsafe {
        L::vectorize(
            #[inline(always)]
            move || {
                (0..count)
                    .step_by(MAX_LANES)
                    .for_each(|at| *target.add(at).cast() = [value; MAX_LANES])
            },
        )
    }
}
