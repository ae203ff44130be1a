//! How a convolution is laid out in vectors, bands and packed bytes.

use crate::arch::Int8Isa;
use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use tensorplan_core::kernel::int8::{ConvHeader, Segments};

/// The staged input of a band should stay in the first-level cache.
const BAND_BYTES: usize = 16 * 1024;

/// The most pixels of a band, which bounds the table of their offsets.
const BAND_PIXELS: usize = 512;

/// Vector loads and staging may run this far past the end of a band.
const BAND_SLACK: usize = 512;

/// The vectors of a column besides its weights: the bias, and a rescale's three.
pub const COLUMN_EXTRAS: usize = 4;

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
    /// A window is `segments` runs of `segment_words` adjacent words.
    pub segments: usize,
    pub segment_words: usize,
    /// The staged bytes of an input pixel, an input row, and an output row.
    pub pixel_bytes: usize,
    pub row_bytes: usize,
    pub row_step: usize,
    pub band_rows: usize,
    pub band_bytes: usize,
    /// The scratch that follows the band, for rows that are not in the input as such.
    pub spare_bytes: usize,
    /// The units of work that each output row counts as. Where the weights outweigh the
    /// activations there is one for each block of columns, so that threads split those.
    pub splits: usize,
}

/// How many neighbouring pixels fill whole vectors; one if folding is no gain.
pub fn fold<S: Int8Isa>(header: &ConvHeader, depthwise: bool) -> usize {
    let (lanes, columns) = (S::i32s::LEN, &header.sweep.columns);
    let fold = lanes >> header.filters().trailing_zeros().min(lanes.ilog2());
    let pays = if depthwise {
        columns.stride() == 1 && fold <= 4
    } else {
        // The folded window is wider, and each pixel's weights are zero over the rest of it.
        let is_contiguous = header.groups() == 1 && columns.dilation() == 1;
        is_contiguous && header.filters() * fold == lanes && columns.stride() <= columns.size()
    };
    if pays { fold } else { 1 }
}

impl Geometry {
    pub fn new<S: Int8Isa>(header: &ConvHeader, depthwise: bool) -> Self {
        let sweep = &header.sweep;
        let (rows, columns) = (&sweep.rows, &sweep.columns);
        let fold = Some(fold::<S>(header, depthwise))
            .filter(|&fold| columns.output().is_multiple_of(fold))
            .unwrap_or(1);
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
        let row_bytes = columns.span() * pixel_bytes;

        let (segments, segment_words, row_step, overlap, spare_bytes);
        if depthwise {
            // Each output row has its own staged rows, whose words hold vertical neighbours.
            let word_rows = rows.size().div_ceil(S::DEPTH);
            (segments, segment_words) = (word_rows * columns.size(), 1);
            (row_step, overlap) = (word_rows * row_bytes, 0);
            let repeated_rows = if header.group_filters() > 1 {
                S::DEPTH
            } else {
                0
            };
            spare_bytes = (1 + repeated_rows) * row_bytes / 4;
        } else {
            let Segments { per_row, length } = header.segments();
            let length = length + (fold - 1) * columns.stride() * sweep.channels();
            (segments, segment_words) = (rows.size() * per_row, length.div_ceil(S::DEPTH));
            (row_step, overlap) = (rows.stride() * row_bytes, rows.span_of(1) * row_bytes);
            spare_bytes = 0;
        }
        // Neighbouring bands stage their overlap twice, so a band is at least that large.
        let most_rows = (BAND_BYTES.max(overlap) / row_step)
            .min(BAND_PIXELS / width)
            .max(1);
        let band_rows = match rows.output().div_ceil(most_rows) {
            1 => rows.output(),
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
        let staged = if depthwise {
            band_rows * row_step
        } else {
            (band_rows - 1) * row_step + overlap
        };

        let columns = channels.div_ceil(S::i32s::LEN);
        let weights_outweigh = header.filters() * sweep.taps() * header.group_channels()
            > 2 * (sweep.input_elements() + header.output_elements());
        Self {
            fold,
            width,
            groups,
            channels,
            columns,
            segments,
            segment_words,
            pixel_bytes,
            row_bytes,
            row_step,
            band_rows,
            band_bytes: staged.next_multiple_of(64) + BAND_SLACK,
            spare_bytes,
            splits: if weights_outweigh && !depthwise {
                groups * columns.div_ceil(S::TILE_VECTORS)
            } else {
                1
            },
        }
    }

    /// The words of a window.
    pub fn words(&self) -> usize {
        self.segments * self.segment_words
    }

    /// The bytes of the offset table, which comes first in the packed bytes.
    pub fn table_bytes(&self) -> usize {
        (4 * (self.words() + self.band_rows * self.width)).next_multiple_of(64)
    }

    /// The packed lanes of one column: its bias, its weights and its rescale.
    pub fn column_lanes<S: Int8Isa>(&self) -> usize {
        (self.words() + COLUMN_EXTRAS) * S::i32s::LEN
    }

    /// The byte offset of each word within a window, and then of each pixel within a band.
    pub fn offsets(&self, header: &ConvHeader, depthwise: bool) -> impl Iterator<Item = u32> {
        let (rows, columns) = (header.sweep.rows, header.sweep.columns);
        let per_row = if depthwise {
            columns.size()
        } else {
            header.segments().per_row
        };
        let row_distance = self.row_bytes * if depthwise { 1 } else { rows.dilation() };
        let words = (0..self.words()).map(move |word| {
            let (segment, word) = (word / self.segment_words, word % self.segment_words);
            segment / per_row * row_distance
                + segment % per_row * columns.dilation() * self.pixel_bytes
                + 4 * word
        });
        let pixel_step = self.fold * columns.stride() * self.pixel_bytes;
        let pixels = (0..self.band_rows * self.width)
            .map(move |pixel| pixel / self.width * self.row_step + pixel % self.width * pixel_step);
        words.chain(pixels).map(|offset| offset as u32)
    }
}
