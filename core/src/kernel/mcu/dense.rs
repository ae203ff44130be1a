//! The fully connected layer, for too few rows to fill a convolution tile.

use super::loops::{self, TILE_PIXELS, Tile};
use super::output::{Destination, clamp};
use super::paired::{self, RescaleTable};
use crate::Result;
use crate::kernel::int8::{ConvHeader, Filters, Rescale, Tier};
use crate::kernel::{Call, Kernel, Needs, Problem, Room};
use bytemuck::{Pod, Zeroable};
use core::ops::Range;

/// The filters of a block.
const BLOCK: usize = 4;

/// A matrix-vector product that reads its input in place. A unit of work is a
/// block of four filters.
///
/// The packed bytes are the rescales, and then for each block the biases of its
/// even filters, both pairs' words for every quad, and the biases of its odd filters.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(transparent)]
pub struct Dense(ConvHeader);

impl Dense {
    fn is_dense(&self) -> bool {
        self.0.sweep.is_pointwise() && self.0.groups() == 1
    }

    fn depth(&self) -> usize {
        self.0.sweep.channels()
    }

    fn quads(&self) -> usize {
        self.depth().div_ceil(4)
    }

    fn blocks(&self) -> usize {
        self.0.filters().div_ceil(BLOCK)
    }

    fn block_words(&self) -> usize {
        BLOCK * (self.quads() + 1)
    }

    fn rescales(&self) -> RescaleTable {
        RescaleTable::new(&self.0, BLOCK, self.blocks())
    }

    /// Writes four results for each of `blocks` to `output`.
    #[inline(never)]
    unsafe fn multiply(
        &self,
        packed: *const u8,
        input: *const i8,
        blocks: Range<usize>,
        output: *mut i8,
    ) {
        let table = self.rescales();
        // SAFETY: the blocks exist, and the caller has room for all their results.
        unsafe {
            let tile = Tile {
                input: input.cast(),
                quads: self.quads(),
                weights: packed
                    .add(table.bytes())
                    .cast::<u32>()
                    .add(blocks.start * self.block_words()),
                blocks: blocks.len(),
                rescales: packed.cast::<Rescale>().add(blocks.start * table.step),
                rescale_step: table.step,
                output,
                pitch: 0,
            };
            if self.0.tier != Tier::GENERAL {
                loops::dense(self.0.tier, &tile);
                return clamp(self.0.output, output, BLOCK * tile.blocks);
            }
            for block in 0..tile.blocks {
                let weights = tile.weights.add(block * self.block_words());
                for (lane, &sum) in loops::dense_sums(tile.input, tile.quads, weights)
                    .iter()
                    .enumerate()
                {
                    let rescale = &*tile.rescales.add(block * table.step + lane);
                    *output.add(BLOCK * block + lane) = rescale.apply_general(sum, self.0.output);
                }
            }
        }
    }
}

// SAFETY: `fits` bounds the operands, and a run writes only the channels of its blocks.
unsafe impl Kernel for Dense {
    const PATH: &'static str = "tensorplan_core::kernel::mcu::Dense";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        let kernel = Self(ConvHeader::packable(problem)?);
        (kernel.is_dense() && kernel.0.sweep.output_pixels() < TILE_PIXELS).then_some(kernel)
    }

    fn needs(&self) -> Needs {
        let packed = self.rescales().bytes() + self.blocks() * self.block_words() * 4;
        // An input that does not end on a whole word is read from a copy.
        let scratch = if self.depth().is_multiple_of(4) {
            0
        } else {
            4 * self.quads()
        };
        Needs {
            extent: self.blocks(),
            ..self.0.packed_needs(packed, scratch)
        }
    }

    fn pack(&mut self, _: &Problem<'_>, values: &[&[u8]], packed: &mut [u8]) {
        let filters = Filters::new(&self.0, values);
        self.0.tier = paired::tier(&filters);
        let (tier, rescales) = (self.0.tier, self.rescales());
        let (table, weights) = rescales.split(packed);
        for (index, words) in weights.chunks_exact_mut(self.block_words()).enumerate() {
            let block = [0, 1, 2, 3].map(|lane| filters.get(BLOCK * index + lane, tier));
            rescales.record(table, index, &block);
            let [even_biases, quads @ .., odd_biases] = words.as_chunks_mut().0 else {
                continue;
            };
            *even_biases = [block[0].bias as u32, block[2].bias as u32];
            *odd_biases = [block[1].bias as u32, block[3].bias as u32];
            for (position, words) in quads.iter_mut().enumerate() {
                let pair = &block.as_chunks().0[position % 2];
                *words = paired::quad_words(pair, tier, [0, self.depth(), position / 2]);
            }
        }
    }

    fn accepts(&self, _: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        self.0.fits(inputs, outputs) && self.is_dense()
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        let (depth, filters) = (self.depth(), self.0.filters());
        for row in 0..self.0.sweep.output_pixels() {
            // SAFETY: only whole blocks go straight to the output; the rest are staged.
            unsafe {
                let destination = Destination::new(&self.0, call);
                let mut input = call.operand::<i8>(0).add(row * depth);
                if !depth.is_multiple_of(4) {
                    call.scratch.copy_from_nonoverlapping(input.cast(), depth);
                    input = call.scratch.cast();
                }
                let mut staged = range.clone();
                let whole = range.start..range.end.min(filters / BLOCK);
                if let Some(output) = destination.direct(row * filters + BLOCK * range.start)
                    && !whole.is_empty()
                {
                    staged.start = whole.end;
                    self.multiply(call.packed, input, whole, output);
                }
                for block in staged {
                    let mut results = [0; BLOCK];
                    self.multiply(call.packed, input, block..block + 1, results.as_mut_ptr());
                    let count = BLOCK.min(filters - BLOCK * block);
                    destination.deliver(results.as_ptr(), row * filters + BLOCK * block, count);
                }
            }
        }
        Ok(())
    }
}
