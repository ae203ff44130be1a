//! Packs a convolution's constants in the order that its tiles read them.
//!
//! The packed bytes are the offset table, and then each block of up to `TILE_VECTORS`
//! columns. A block is a row of vectors for the biases, one for each word of the
//! window, and one each for the multipliers, offsets and shifts of the rescales.

use super::geometry::{COLUMN_EXTRAS, Geometry};
use crate::arch::Int8Isa;
use fearless_simd::prelude::*;
use tensorplan_core::kernel::int8::{ConvHeader, Filter, Filters};

pub fn pack<S: Int8Isa>(
    header: &ConvHeader,
    geometry: &Geometry,
    depthwise: bool,
    filters: &Filters<'_>,
    packed: &mut [u8],
) {
    let (table, columns) =
        bytemuck::cast_slice_mut::<_, i32>(packed).split_at_mut(geometry.table_bytes() / 4);
    table
        .iter_mut()
        .zip(geometry.offsets(header, depthwise))
        .for_each(|(entry, offset)| *entry = offset as i32);

    let (lanes, column_lanes) = (S::i32s::LEN, geometry.column_lanes::<S>());
    let group_filters = geometry.channels / geometry.fold;
    for (group, columns) in columns
        .chunks_exact_mut(geometry.columns * column_lanes)
        .enumerate()
    {
        for (index, block) in columns
            .chunks_mut(S::TILE_VECTORS * column_lanes)
            .enumerate()
        {
            let row_lanes = block.len() / (geometry.words() + COLUMN_EXTRAS);
            for (lane, channel) in (index * S::TILE_VECTORS * lanes..geometry.channels)
                .take(row_lanes)
                .enumerate()
            {
                let filter =
                    filters.get(group * group_filters + channel % group_filters, header.tier);
                let pixel = channel / group_filters;
                let words = (0..geometry.segments).flat_map(|segment| {
                    (0..geometry.segment_words).map(move |word| match depthwise {
                        true => pack_word::<S>(|element| {
                            vertical_weight::<S>(header, &filter, segment, element)
                        }),
                        false => pack_word::<S>(|element| {
                            folded_weight(
                                header,
                                &filter,
                                pixel,
                                segment,
                                S::DEPTH * word + element,
                            )
                        }),
                    })
                });
                let rescale = [
                    filter.rescale.multiplier,
                    filter.rescale.offset,
                    filter.rescale.shift,
                ];
                let values = [filter.bias_for(S::INPUT_OFFSET)]
                    .into_iter()
                    .chain(words)
                    .chain(rescale);
                values
                    .enumerate()
                    .for_each(|(row, value)| block[row * row_lanes + lane] = value);
            }
        }
    }
}

/// A word from its elements.
pub fn pack_word<S: Int8Isa>(element: impl Fn(usize) -> i32) -> i32 {
    let bits = 32 / S::DEPTH;
    (0..S::DEPTH).fold(0, |word, index| {
        word | (element(index) & ((1 << bits) - 1)) << (bits * index)
    })
}

/// The weight at `index` of a segment, for one of the pixels that are folded together.
fn folded_weight(
    header: &ConvHeader,
    filter: &Filter<'_>,
    pixel: usize,
    segment: usize,
    index: usize,
) -> i32 {
    let own_index =
        index.checked_sub(pixel * header.sweep.columns.stride() * header.sweep.channels());
    own_index.map_or(0, |index| {
        filter
            .weight(segment, header.segments().length, index)
            .into()
    })
}

/// The weight for an element of a word that holds vertical neighbours.
fn vertical_weight<S: Int8Isa>(
    header: &ConvHeader,
    filter: &Filter<'_>,
    word: usize,
    element: usize,
) -> i32 {
    let width = header.sweep.columns.size();
    filter
        .weight(word / width * S::DEPTH + element, width, word % width)
        .into()
}
