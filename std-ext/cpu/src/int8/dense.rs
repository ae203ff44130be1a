//! The fully connected layer for one row, which is as quick as its weights can be read.

use super::geometry::Geometry;
use super::packing::Layer;
use super::requantize::Form;
use super::staging::stage_run;
use super::tile::{Block, Pixels};
use crate::arch::{Int8Isa, On, load_row};

use fearless_simd::prelude::*;
use std::{mem::MaybeUninit, ops::Range};
use tensorplan_core::Result;
use tensorplan_core::kernel::int8::ConvHeader;
use tensorplan_core::kernel::{Call, Kernel, Needs, Problem, Room};

/// It packs as the convolution does. A unit of work is a block of columns.
pub type Dense<S> = On<S, Layer>;

impl<S: Int8Isa> Dense<S> {
    fn geometry(conv: &ConvHeader) -> Option<Geometry> {
        let is_row = conv.sweep.is_pointwise() && conv.sweep.output_pixels() == 1;
        let applies = is_row && conv.groups() == 1 && conv.residual().is_none();
        (applies && S::detect().is_some()).then(|| Geometry::new::<S>(conv, false))
    }

    #[inline(always)]
    unsafe fn multiply_blocks(&self, simd: S, call: &Call<'_>, blocks: Range<usize>) {
        let Layer {
            conv,
            geometry,
            form,
        } = &self.0;
        // SAFETY: the operands and the scratch are as `needs` and `accepts` ask.
        unsafe {
            stage_run(simd, call.operand(0), call.scratch, conv.sweep.channels());
            let output = call.operand::<i8>(4);
            for first in blocks.map(|block| block * S::TILE_VECTORS) {
                let block = Block::new::<S>(&self.0, call.packed, call.scratch, 0, first);
                let results = match block.columns {
                    _ if *form == Form::SCALAR => multiply_scalars(simd, &block),
                    1 => multiply::<S, 1, 4>(simd, &block),
                    2 => multiply::<S, 2, 4>(simd, &block),
                    3 => multiply::<S, 3, 2>(simd, &block),
                    _ => multiply::<S, 4, 2>(simd, &block),
                };
                let (first, count) = (first * S::i32s::LEN, block.columns * S::i32s::LEN);
                simd.store_first(
                    results,
                    output.add(first),
                    count.min(geometry.channels - first),
                );
            }
        }
    }
}

/// The results of a block. Its words take turns among `CHAINS` sums, so that none waits.
#[inline(always)]
unsafe fn multiply<S: Int8Isa, const COLUMNS: usize, const CHAINS: usize>(
    simd: S,
    block: &Block<'_>,
) -> S::i8s {
    let words = block.words.len();
    let mut chains = [[S::i32s::splat(simd, 0); COLUMNS]; CHAINS];
    // SAFETY: the block has a row of biases and one for each word, which has been staged.
    unsafe {
        chains[0] = load_row(simd, block.packed);
        for turn in 0..words / CHAINS {
            for (chain, sums) in chains.iter_mut().enumerate() {
                add_word(simd, block, sums, turn * CHAINS + chain);
            }
        }
        for word in words - words % CHAINS..words {
            add_word(simd, block, &mut chains[0], word);
        }
        let mut totals = [S::i32s::splat(simd, 0); 4];
        for sums in chains {
            for (total, sum) in totals.iter_mut().zip(sums) {
                *total += sum;
            }
        }
        let mut results = MaybeUninit::<S::i8s>::uninit();
        block.finish::<S, COLUMNS, 1, 4>(simd, [totals], results.as_mut_ptr().cast(), 0);
        results.assume_init()
    }
}

#[inline(always)]
unsafe fn multiply_scalars<S: Int8Isa>(simd: S, block: &Block<'_>) -> S::i8s {
    let mut results = S::i8s::splat(simd, 0);
    let pixel = Pixels {
        offsets: &[0],
        target: results.as_mut_slice().as_mut_ptr(),
        step: 0,
    };
    // SAFETY: as in `multiply`. One pixel of a block is at most one vector of bytes.
    unsafe { block.compute_scalars::<S, false>(simd, &pixel) };
    results
}

#[inline(always)]
unsafe fn add_word<S: Int8Isa, const COLUMNS: usize>(
    simd: S,
    block: &Block<'_>,
    sums: &mut [S::i32s; COLUMNS],
    word: usize,
) {
    // SAFETY: as in `multiply`.
    unsafe {
        let inputs = S::i32s::splat(simd, *block.staged.cast::<i32>().add(word));
        let row = block.packed.add((1 + word) * COLUMNS * S::i32s::LEN);
        for (sum, weights) in sums
            .iter_mut()
            .zip(load_row::<S, S::i32s, COLUMNS>(simd, row))
        {
            *sum = simd.dot(*sum, inputs, weights);
        }
    }
}

// SAFETY: `accepts` bounds the operands, proves the instruction set, and compares the geometry
// with the one that follows from the header. Blocks share no outputs.
unsafe impl<S: Int8Isa> Kernel for Dense<S> {
    const PATH: &'static str = "tensorplan_cpu::int8::Dense";
    const PACKED_ALIGNMENT: usize = 64;

    fn select(problem: &Problem<'_>) -> Option<Self> {
        let conv = ConvHeader::packable(problem)?;
        Some(Self::new(Layer::new(conv, Self::geometry(&conv)?)))
    }

    fn needs(&self) -> Needs {
        let Layer { conv, geometry, .. } = &self.0;
        Needs {
            extent: geometry.blocks,
            // It waits on memory for every vector of weights.
            cost: 3 * geometry.columns * geometry.words(),
            ..conv.packed_needs(geometry.packed_bytes::<S>(), geometry.band_bytes)
        }
    }

    fn pack(&mut self, _: &Problem<'_>, values: &[&[u8]], packed: &mut [u8]) {
        self.0.pack::<S>(false, values, packed);
    }

    fn accepts(&self, packed: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        self.0
            .accepts(Self::geometry, false, packed, [inputs, outputs])
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        // SAFETY: the header was accepted, on this processor.
        unsafe {
            let simd = S::assume();
            simd.vectorize(
                #[inline(always)]
                || self.multiply_blocks(simd, call, range),
            );
        }
        Ok(())
    }
}
