//! The convolution: windows are widened once, then multiplied three at a time.

use super::loops::{self, QUAD_WORDS, TILE_PIXELS, Tile};
use super::output::{Destination, clamp};
use super::paired::{self, RescaleTable};
use super::windows::{Reading, Windows};
use crate::Result;
use crate::kernel::int8::{ConvHeader, Filter, Filters, Rescale, Tier};
use crate::kernel::{Call, Kernel, Needs, Problem, Room};
use bytemuck::{Pod, Zeroable};
use core::ops::Range;

/// The general convolution. A unit of work is an output row.
///
/// The packed bytes are the rescales, and then for each pair of filters of each
/// group the first one's bias, the quads of every segment, and the second one's bias.
/// Scratch holds the windows' rows, three widened windows, and three staged pixels.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(transparent)]
pub struct Conv(ConvHeader);

/// The sizes that follow from a header.
struct Tiling<'a> {
    header: &'a ConvHeader,
    reading: Reading<'a>,
    segment_quads: usize,
    /// The quads of one group's window.
    quads: usize,
    /// The pairs of filters of one group.
    pairs: usize,
    rescales: RescaleTable,
}

impl<'a> Tiling<'a> {
    #[inline(always)]
    fn new(header: &'a ConvHeader) -> Self {
        let segments = header.segments();
        let reading = Reading::new(header, segments, 1);
        let (segment_quads, pairs) = (
            segments.length.div_ceil(4),
            header.group_filters().div_ceil(2),
        );
        let rescales = RescaleTable::new(header, 2, header.groups() * pairs);
        let quads = reading.segments() * segment_quads;
        Self {
            header,
            reading,
            segment_quads,
            quads,
            pairs,
            rescales,
        }
    }

    fn pair_words(&self) -> usize {
        2 * self.quads + 2
    }

    fn patch_bytes(&self) -> usize {
        self.header.groups() * self.quads * QUAD_WORDS * 4
    }

    /// An odd group's last pair writes one byte more than the group has.
    fn staging_pitch(&self) -> usize {
        self.header.filters() + self.header.group_filters() % 2
    }

    /// Widens the windows of `PIXELS` neighbours, the first `offset` bytes into its row.
    #[inline(never)]
    unsafe fn gather<const PIXELS: usize>(
        &self,
        table: &[*const i8],
        offset: usize,
        patches: *mut u32,
    ) {
        let (step, mut target) = (self.reading.pixel_step(), patches);
        let depth = self.header.group_channels();
        for group in 0..self.header.groups() {
            // SAFETY: `Windows` makes every segment readable to a whole word, and the
            // patches have room for all quads of all groups.
            unsafe {
                let offset = offset + group * depth;
                loops::widen::<PIXELS>(table, offset, step, self.segment_quads, target);
                target = target.wrapping_add(self.quads * QUAD_WORDS);
            }
        }
    }

    /// Multiplies the patches by all filters, for `pixels` outputs from `first` on.
    #[inline(never)]
    unsafe fn multiply(&self, call: &Call<'_>, patches: *mut u32, first: usize, pixels: usize) {
        let (header, filters) = (self.header, self.header.filters());
        let pitch = self.staging_pitch();
        // SAFETY: a whole tile goes straight to the output only if all its bytes belong
        // there. Otherwise it goes to the staging area, which follows the patches.
        unsafe {
            let destination = Destination::new(header, call);
            let whole = pixels == TILE_PIXELS && pitch == filters;
            let direct = destination.direct(first * filters).filter(|_| whole);
            let results = direct.unwrap_or(patches.byte_add(self.patch_bytes()).cast());
            for group in 0..header.groups() {
                let pair = group * self.pairs;
                let tile = Tile {
                    input: patches.add(group * self.quads * QUAD_WORDS).cast(),
                    quads: self.quads,
                    weights: call
                        .packed
                        .add(self.rescales.bytes())
                        .cast::<u32>()
                        .add(pair * self.pair_words()),
                    blocks: self.pairs,
                    rescales: call.packed.cast::<Rescale>().add(pair * self.rescales.step),
                    rescale_step: self.rescales.step,
                    output: results.add(group * header.group_filters()),
                    pitch,
                };
                if header.tier == Tier::GENERAL {
                    self.multiply_general(tile);
                } else {
                    loops::conv(header.tier, &tile);
                }
            }
            clamp(header.output, results, pixels * pitch);
            if direct.is_none() {
                let (runs, length) = if pitch == filters {
                    (1, pixels * filters)
                } else {
                    (pixels, filters)
                };
                for run in 0..runs {
                    destination.deliver(results.add(run * pitch), (first + run) * filters, length);
                }
            }
        }
    }

    /// What [`loops::conv`] does for the proved tiers.
    #[inline(never)]
    unsafe fn multiply_general(&self, tile: Tile) {
        for pair in 0..tile.blocks {
            // SAFETY: the same memory as for the whole tile, a pair at a time.
            unsafe {
                let weights = tile.weights.add(pair * self.pair_words());
                let sums = loops::conv_sums(tile.input, tile.quads, weights);
                for (lane, sums) in sums.iter().enumerate() {
                    let rescale = &*tile.rescales.add(pair * tile.rescale_step + lane);
                    for (pixel, &sum) in sums.iter().enumerate() {
                        *tile.output.add(pixel * tile.pitch + 2 * pair + lane) =
                            rescale.apply_general(sum, self.header.output);
                    }
                }
            }
        }
    }
}

// SAFETY: `fits` bounds the operands, `Tiling` gives both the needs and the offsets,
// and a run writes only the pixels of its rows.
unsafe impl Kernel for Conv {
    const PATH: &'static str = "tensorplan_core::kernel::mcu::Conv";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        let mut header = ConvHeader::packable(problem)?;
        // Staging an image of one row would copy all of it.
        if Tiling::new(&header).reading.is_staged() {
            header.sweep.stand_upright();
        }
        Some(Self(header))
    }

    fn needs(&self) -> Needs {
        let tiling = Tiling::new(&self.0);
        let weights = self.0.groups() * tiling.pairs * tiling.pair_words() * 4;
        let staging = TILE_PIXELS * tiling.staging_pitch();
        let scratch = tiling.reading.scratch_bytes() + tiling.patch_bytes() + staging;
        self.0
            .packed_needs(tiling.rescales.bytes() + weights, scratch)
    }

    fn pack(&mut self, _: &Problem<'_>, values: &[&[u8]], packed: &mut [u8]) {
        let filters = Filters::new(&self.0, values);
        self.0.tier = paired::tier(&filters);
        let (header, tiling) = (&self.0, Tiling::new(&self.0));
        let (table, weights) = tiling.rescales.split(packed);
        let length = header.segments().length;
        for (index, words) in weights.chunks_exact_mut(tiling.pair_words()).enumerate() {
            let (group, first) = (index / tiling.pairs, 2 * (index % tiling.pairs));
            let pair = [first, first + 1].map(|filter| match filter < header.group_filters() {
                true => filters.get(group * header.group_filters() + filter, header.tier),
                false => Filter::default(),
            });
            tiling.rescales.record(table, index, &pair);
            let [first_bias, quads @ .., second_bias] = words else {
                continue;
            };
            [*first_bias, *second_bias] = pair.map(|filter| filter.bias as u32);
            for (quad, words) in quads.as_chunks_mut().0.iter_mut().enumerate() {
                let at = [
                    quad / tiling.segment_quads,
                    length,
                    quad % tiling.segment_quads,
                ];
                *words = paired::quad_words(&pair, header.tier, at);
            }
        }
    }

    fn accepts(&self, _: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        self.0.fits(inputs, outputs)
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        let tiling = Tiling::new(&self.0);
        let (width, step) = (self.0.sweep.columns.output(), tiling.reading.pixel_step());
        // The next pixel of the output, and how many from there on have been gathered.
        let (mut first, mut gathered) = (range.start * width, 0);
        // SAFETY: the operands and the scratch are as `needs` and `accepts` ask.
        unsafe {
            let mut windows = Windows::new(tiling.reading, call.operand(0), call.scratch);
            let patches = call
                .scratch
                .add(tiling.reading.scratch_bytes())
                .cast::<u32>();
            for row in range {
                windows.advance(row);
                let mut x = 0;
                while x < width {
                    let count = if gathered == 0 && width - x >= TILE_PIXELS {
                        tiling.gather::<TILE_PIXELS>(windows.table(), x * step, patches);
                        TILE_PIXELS
                    } else {
                        tiling.gather::<1>(windows.table(), x * step, patches.add(gathered));
                        1
                    };
                    (x, gathered) = (x + count, gathered + count);
                    if gathered == TILE_PIXELS {
                        tiling.multiply(call, patches, first, gathered);
                        (first, gathered) = (first + gathered, 0);
                    }
                }
            }
            if gathered > 0 {
                tiling.multiply(call, patches, first, gathered);
            }
        }
        Ok(())
    }
}
