//! Finds the input under the windows of one output row, with no border cases.

use crate::kernel::int8::{ConvHeader, Segments};
use core::slice;

/// A table entry takes this much scratch on every machine, so that images agree.
const POINTER_BYTES: usize = 8;

/// How a kernel reads its windows. Scratch starts with a table of the windows'
/// segments, followed by the rows that cannot be read in place.
#[derive(Clone, Copy)]
pub(super) struct Reading<'a> {
    header: &'a ConvHeader,
    segments_per_row: usize,
    /// How many times each input channel is repeated.
    repeat: usize,
    /// Whether rows are copied, with their padding, into a ring. Otherwise they
    /// are read in place, and one row of padding stands for all that are outside.
    staged: bool,
}

impl<'a> Reading<'a> {
    /// For a kernel that reads each segment a word at a time, and so up to three
    /// bytes past one whose length is not a multiple of four.
    pub fn new(header: &'a ConvHeader, segments: Segments, repeat: usize) -> Self {
        let overreads = !segments.length.is_multiple_of(4);
        let staged = header.sweep.columns.is_padded() || overreads || repeat > 1;
        Self {
            header,
            segments_per_row: segments.per_row,
            repeat,
            staged,
        }
    }

    pub fn is_staged(&self) -> bool {
        self.staged
    }

    /// The segments of one window.
    pub fn segments(&self) -> usize {
        self.header.sweep.rows.size() * self.segments_per_row
    }

    /// The distance between the windows of neighbouring output pixels.
    pub fn pixel_step(&self) -> usize {
        self.header.sweep.columns.stride() * self.pixel_bytes()
    }

    /// A multiple of four.
    pub fn scratch_bytes(&self) -> usize {
        self.segments() * POINTER_BYTES + self.row_storage()
    }

    fn pixel_bytes(&self) -> usize {
        self.header.sweep.channels() * self.repeat
    }

    fn pitch(&self) -> usize {
        (self.header.sweep.columns.span() * self.pixel_bytes()).next_multiple_of(4)
    }

    fn row_storage(&self) -> usize {
        let rows = &self.header.sweep.rows;
        if self.staged {
            rows.size() * self.pitch() + 4
        } else {
            usize::from(rows.is_padded()) * self.pitch()
        }
    }
}

/// The state of a [`Reading`] during one run.
pub(super) struct Windows<'a> {
    reading: Reading<'a>,
    input: *const i8,
    table: *mut *const i8,
    rows: *mut i8,
    pitch: usize,
    /// The slot of the ring that holds the window's top row.
    top_slot: usize,
    has_rows: bool,
}

impl<'a> Windows<'a> {
    /// `input` must be the image, and `scratch` as large as `reading` asks.
    #[inline(never)]
    pub unsafe fn new(reading: Reading<'a>, input: *const i8, scratch: *mut u8) -> Self {
        // SAFETY: the caller's promise.
        let rows = unsafe {
            let rows = scratch.add(reading.segments() * POINTER_BYTES);
            rows.write_bytes(
                reading.header.input_zero_point() as u8,
                reading.row_storage(),
            );
            rows.cast()
        };
        let (table, pitch) = (scratch.cast(), reading.pitch());
        Self {
            reading,
            input,
            table,
            rows,
            pitch,
            top_slot: 0,
            has_rows: false,
        }
    }

    /// Where each segment of the first window of the current row starts.
    pub fn table(&self) -> &[*const i8] {
        // SAFETY: the table lies in scratch, and only `advance` writes it.
        unsafe { slice::from_raw_parts(self.table, self.reading.segments()) }
    }

    /// Moves to an output row, which must follow the last one, if there was one.
    #[inline(never)]
    pub unsafe fn advance(&mut self, output_row: usize) {
        let sweep = &self.reading.header.sweep;
        let (rows, height) = (&sweep.rows, sweep.rows.size());
        let (image, y) = (output_row / rows.output(), output_row % rows.output());
        let slides = self.has_rows && y > 0 && rows.dilation() == 1;
        let kept = if slides {
            height.saturating_sub(rows.stride())
        } else {
            0
        };
        self.top_slot = (self.top_slot + height - kept) % height;
        self.has_rows = true;

        let segment_step = sweep.columns.dilation() * self.reading.pixel_bytes();
        let (mut entry, mut slot) = (self.table, self.top_slot);
        for tap in 0..height {
            // SAFETY: sources lie in the image, slots in the ring, and entries in the table.
            unsafe {
                let source = rows.source(y, tap).map(|row| {
                    self.input
                        .add((image * rows.input() + row) * sweep.row_elements())
                });
                let mut start = source.unwrap_or(self.rows);
                if self.reading.staged {
                    let row = self.rows.add(slot * self.pitch);
                    if tap >= kept {
                        self.stage(row, source);
                    }
                    start = row;
                    slot = if slot + 1 == height { 0 } else { slot + 1 };
                }
                for _ in 0..self.reading.segments_per_row {
                    *entry = start;
                    entry = entry.add(1);
                    start = start.wrapping_add(segment_step);
                }
            }
        }
    }

    /// Fills the part of a staged row that lies between its left and right padding.
    #[inline(never)]
    unsafe fn stage(&self, row: *mut i8, source: Option<*const i8>) {
        let Reading { header, repeat, .. } = self.reading;
        let interior = header.sweep.columns.interior();
        let count = interior.len() * header.sweep.channels();
        // SAFETY: the interior lies within the staged row, and is no longer than a source row.
        unsafe {
            let target = row.add(interior.start * self.reading.pixel_bytes());
            match source {
                None => target.write_bytes(header.input_zero_point() as u8, count * repeat),
                Some(source) if repeat == 1 => target.copy_from_nonoverlapping(source, count),
                Some(source) => {
                    for copy in 0..repeat {
                        (0..count).for_each(|at| *target.add(at * repeat + copy) = *source.add(at));
                    }
                }
            }
        }
    }
}
