//! How a convolution is laid out in vectors, bands and packed bytes.

use super::requantize::RESCALE_WORDS;
use crate::arch::Int8Isa;
use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use tensorplan_core::kernel::int8::{ConvHeader, Segments};

/// The staged input of a band should stay in the first-level cache, beside the weights of a
/// convolution or the few of a depthwise one.
const BAND_BYTES: [usize; 2] = [16 * 1024, 24 * 1024];

/// The most pixels of a band, which bounds the table of their offsets.
const BAND_PIXELS: usize = 512;

/// Vector loads and staging may run this far past the end of a band.
const BAND_SLACK: usize = 512;

/// The last tile of a band may compute this many pixels that are not there.
pub const EXTRA_PIXELS: usize = 3;

/// The sizes that follow from a header.
///
/// Work goes a *band* of output rows at a time. The band's input is staged with its
/// padding, so every window is a fixed set of word offsets from its pixel's offset.
/// A *column* is one vector of output channels. Where channels would leave lanes
/// empty, `fold` neighbouring pixels count as one, with that many times the channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Geometry {
    pub fold: usize,
    /// The folded pixels of an output row.
    pub width: usize,
    /// The sets of columns that read different input channels.
    pub groups: usize,
    /// The output channels of one group of a folded pixel.
    pub channels: usize,
    /// The columns of one group.
    pub columns: usize,
    /// The sets of up to `TILE_VECTORS` columns of one group.
    pub blocks: usize,
    /// A window is `segments` runs of `segment_words` adjacent words.
    pub segments: usize,
    pub segment_words: usize,
    /// The staged bytes of an input pixel, an input row, and an output row.
    pub pixel_bytes: usize,
    pub row_bytes: usize,
    pub row_step: usize,
    /// For a depthwise convolution, the staged rows between two words of a window's column.
    pub word_rows_apart: usize,
    pub band_rows: usize,
    pub staged_rows: usize,
    pub band_bytes: usize,
    /// Where the packed rescales and the packed weights begin, in bytes.
    pub rescales_start: usize,
    pub weights_start: usize,
    /// The lanes between two columns' rescales; zero if all have the same.
    pub rescale_step: usize,
    /// The units of work that each output row counts as. Where the weights outweigh the
    /// activations there is one for each block of columns, so that threads split those.
    pub splits: usize,
}

/// How many of a row's `width` pixels fill whole vectors; one if folding is no gain.
pub fn fold<S: Int8Isa>(header: &ConvHeader, depthwise: bool, width: usize) -> usize {
    let (lanes, filters, columns) = (S::i32s::LEN, header.filters(), &header.sweep.columns);
    let filling = |lanes: usize| lanes >> filters.trailing_zeros().min(lanes.ilog2());
    if depthwise {
        // Whole blocks if the row divides into them, while the repeated weights stay few.
        let most = filling(S::TILE_VECTORS * lanes).min(1 << width.trailing_zeros());
        let pays = |&fold: &usize| columns.stride() == 1 && fold * filters <= 16 * lanes;
        return (0..=most.ilog2())
            .map(|bits| 1 << bits)
            .rfind(pays)
            .unwrap_or(1);
    }
    // The folded window is wider, and each pixel's weights are zero over the rest of it.
    let (fold, is_contiguous) = (
        filling(lanes),
        header.groups() == 1 && columns.dilation() == 1,
    );
    let pays = is_contiguous && filters * fold == lanes && columns.stride() <= columns.size();
    if pays && width.is_multiple_of(fold) {
        fold
    } else {
        1
    }
}

impl Geometry {
    pub fn new<S: Int8Isa>(header: &ConvHeader, depthwise: bool) -> Self {
        let sweep = &header.sweep;
        let (rows, columns) = (&sweep.rows, &sweep.columns);
        let fold = fold::<S>(header, depthwise, columns.output());
        let (width, groups) = (
            columns.output() / fold,
            if depthwise { 1 } else { header.groups() },
        );
        let channels = fold * header.filters() / groups;
        let pixel_bytes = if depthwise {
            4 * header.filters()
        } else {
            4 / S::DEPTH * sweep.channels()
        };
        let (row_bytes, columns_before) = (columns.span() * pixel_bytes, columns.interior().start);

        let (segments, segment_words, row_step, overlap);
        let mut word_rows_apart = 1;
        if depthwise {
            // A staged row's words hold vertical neighbours. Where the next word of a window is
            // the first of a later window, they share it; else each output row has its own.
            let (word_rows, reach) = (rows.size().div_ceil(S::DEPTH), S::DEPTH * rows.dilation());
            let are_shared = reach.is_multiple_of(rows.stride())
                && reach / rows.stride() <= rows.output().min(8);
            (segments, segment_words) = (word_rows * columns.size(), 1);
            (word_rows_apart, row_step) = match are_shared {
                true => (reach / rows.stride(), row_bytes),
                false => (1, word_rows * row_bytes),
            };
            overlap = ((word_rows - 1) * word_rows_apart + 1) * row_bytes;
        } else {
            let Segments { per_row, length } = header.segments();
            let length = length + (fold - 1) * columns.stride() * sweep.channels();
            (segments, segment_words) = (rows.size() * per_row, length.div_ceil(S::DEPTH));
            (row_step, overlap) = (rows.stride() * row_bytes, rows.span_of(1) * row_bytes);
        }
        // Neighbouring bands stage their overlap twice, so a band is at least that large.
        let most_rows = (BAND_BYTES[usize::from(depthwise)].max(overlap) / row_step)
            .min(BAND_PIXELS / width)
            .max(1);
        let band_rows = match rows.output().div_ceil(most_rows) {
            1 => rows.output(),
            bands if depthwise => rows.output().div_ceil(bands),
            // Whole tiles, for rows of few pixels.
            _ => {
                most_rows
                    - most_rows
                        % [24, 6, 2, 1]
                            .into_iter()
                            .find(|&multiple| multiple <= most_rows)
                            .unwrap_or(1)
            }
        };
        let staged = (band_rows - 1) * row_step + overlap;

        let columns = channels.div_ceil(S::i32s::LEN);
        let blocks = columns.div_ceil(S::TILE_VECTORS);
        let weights_outweigh = header.filters() * sweep.taps() * header.group_channels()
            > 2 * (sweep.input_elements() + header.output_elements());
        let table_words = segments * segment_words + band_rows * width + EXTRA_PIXELS;
        let (rescales_start, rescale_lanes) = (
            (4 * table_words).next_multiple_of(64),
            RESCALE_WORDS * S::i32s::LEN,
        );
        let rescale_step = if header.shares_multiplier() {
            0
        } else {
            rescale_lanes
        };
        Self {
            rescales_start,
            weights_start: rescales_start
                + 4 * (rescale_lanes + (groups * columns - 1) * rescale_step),
            rescale_step,
            fold,
            width,
            groups,
            channels,
            columns,
            blocks,
            segments,
            segment_words,
            pixel_bytes,
            row_bytes,
            row_step,
            word_rows_apart,
            band_rows,
            staged_rows: staged / row_bytes,
            band_bytes: (staged + columns_before * pixel_bytes).next_multiple_of(64) + BAND_SLACK,
            splits: if weights_outweigh && !depthwise {
                groups * blocks
            } else {
                1
            },
        }
    }

    /// The words of a window.
    pub fn words(&self) -> usize {
        self.segments * self.segment_words
    }

    /// The most pixels that the tiles of one band compute.
    pub fn table_pixels(&self) -> usize {
        self.band_rows * self.width + EXTRA_PIXELS
    }

    pub fn packed_bytes<S: Int8Isa>(&self) -> usize {
        self.weights_start + 4 * self.groups * self.columns * self.column_lanes::<S>()
    }

    /// The packed lanes of one column: its bias and its weights.
    pub fn column_lanes<S: Int8Isa>(&self) -> usize {
        (1 + self.words()) * S::i32s::LEN
    }

    /// The byte offset of each word within a window, and then of each pixel within a band.
    pub fn offsets(&self, header: &ConvHeader, depthwise: bool) -> impl Iterator<Item = u32> {
        let (rows, columns) = (header.sweep.rows, header.sweep.columns);
        let per_row = if depthwise {
            columns.size()
        } else {
            header.segments().per_row
        };
        let row_distance = self.row_bytes
            * if depthwise {
                self.word_rows_apart
            } else {
                rows.dilation()
            };
        let words = (0..self.words()).map(move |word| {
            let (segment, word) = (word / self.segment_words, word % self.segment_words);
            segment / per_row * row_distance
                + segment % per_row * columns.dilation() * self.pixel_bytes
                + 4 * word
        });
        let pixel_step = self.fold * columns.stride() * self.pixel_bytes;
        let pixels = (0..self.band_rows * self.width)
            .map(move |pixel| pixel / self.width * self.row_step + pixel % self.width * pixel_step);
        words
            .chain(pixels)
            .chain([0; EXTRA_PIXELS])
            .map(|offset| offset as u32)
    }
}
