//! Packs a convolution's constants in the order that its tiles read them.
//!
//! The packed bytes are the offset table, the rescales, and then each block of up to
//! `TILE_VECTORS` columns. A block is a row of vectors for the biases, and one for each word of
//! the window. The blocks leave no gaps, which would stop the processor's prefetcher.

use super::channel::{Channel, channels};
use super::geometry::Geometry;
use super::requantize::Form;
use crate::arch::{INPUT_OFFSET, Int8Isa};
use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use tensorplan_core::kernel::Room;
use tensorplan_core::kernel::int8::{ConvHeader, Filter, Filters};

/// What describes a packed convolution.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Layer {
    pub conv: ConvHeader,
    pub geometry: Geometry,
    /// Packing settles it.
    pub form: Form,
}

impl Layer {
    pub fn new(conv: ConvHeader, geometry: Geometry) -> Self {
        Self {
            conv,
            geometry,
            form: Form::SCALAR,
        }
    }

    /// Whether the operands fit, and the geometry and its offsets are those that `derive` gives.
    pub fn accepts(
        &self,
        derive: fn(&ConvHeader) -> Option<Geometry>,
        depthwise: bool,
        packed: &[u8],
        [inputs, outputs]: [&[Room]; 2],
    ) -> bool {
        let Self { conv, geometry, .. } = self;
        conv.fits(inputs, outputs)
            && derive(conv) == Some(*geometry)
            && packed.len() >= geometry.rescales_start
            && geometry
                .offsets(conv, depthwise)
                .zip(packed.as_chunks().0)
                .all(|(offset, entry)| offset.to_ne_bytes() == *entry)
    }

    /// `values` are the bytes of the convolution's inputs.
    pub fn pack<S: Int8Isa>(&mut self, depthwise: bool, values: &[&[u8]], packed: &mut [u8]) {
        let Self { conv, geometry, .. } = &*self;
        let (form, channels) = channels(conv, &Filters::new(conv, values));
        let (front, weights) =
            bytemuck::cast_slice_mut::<_, i32>(packed).split_at_mut(geometry.weights_start / 4);
        let (table, rescales) = front.split_at_mut(geometry.rescales_start / 4);
        table
            .iter_mut()
            .zip(geometry.offsets(conv, depthwise))
            .for_each(|(entry, offset)| *entry = offset as i32);

        let (lanes, group_filters) = (S::i32s::LEN, geometry.channels / geometry.fold);
        for group in 0..geometry.groups {
            for lane in 0..geometry.channels {
                let Channel { filter, rescale } =
                    &channels[group * group_filters + lane % group_filters];
                let column = group * geometry.columns + lane / lanes;
                rescale.write_lane::<S>(
                    &mut rescales[column * geometry.rescale_step..],
                    lane % lanes,
                );

                let earlier = lane / lanes % S::TILE_VECTORS;
                let row_lanes =
                    S::TILE_VECTORS.min(geometry.columns - (lane / lanes - earlier)) * lanes;
                let first = (column - earlier) * geometry.column_lanes::<S>()
                    + earlier * lanes
                    + lane % lanes;
                let mut rows = weights[first..].iter_mut().step_by(row_lanes);
                let words = (0..geometry.segments).flat_map(|segment| {
                    (0..geometry.segment_words).map(move |word| (segment, word))
                });
                let words = words.map(|(segment, word)| {
                    pack_word::<S>(|element| match depthwise {
                        true => vertical_weight::<S>(conv, filter, segment, element),
                        false => folded_weight(
                            conv,
                            filter,
                            lane / group_filters,
                            segment,
                            S::DEPTH * word + element,
                        ),
                    })
                });
                [filter.bias_for(INPUT_OFFSET)]
                    .into_iter()
                    .chain(words)
                    .zip(&mut rows)
                    .for_each(|(value, entry)| *entry = value);
            }
        }
        self.form = form;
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
