//! The slow way through a block, for constants that have no vector form.

use super::requantize::{Rescale, load_rescale};
use super::tile::{Block, Pixels, load_inputs};
use crate::arch::{Int8Isa, load};
use fearless_simd::prelude::*;
use tensorplan_core::fixed_point::Multiplier;

impl Block<'_> {
    /// [`Self::compute`], a vector of sums and then an element at a time.
    #[cold]
    #[inline(never)]
    pub unsafe fn compute_scalars<S: Int8Isa, const DEPTHWISE: bool>(
        &self,
        simd: S,
        pixels: &Pixels<'_>,
    ) {
        let (lanes, row) = (S::i32s::LEN, self.columns * S::i32s::LEN);
        let compute = |vector: usize| {
            let (offset, first) = (
                pixels.offsets[vector / self.columns] as usize,
                vector % self.columns * lanes,
            );
            // SAFETY: the same contract.
            unsafe {
                let mut sums: S::i32s = load(simd, self.packed.add(first));
                for (index, &word) in (1..).zip(self.words) {
                    let inputs = self.staged.add(offset + word as usize).cast();
                    sums = simd.dot(
                        sums,
                        load_inputs::<S, DEPTHWISE>(simd, inputs, first),
                        load(simd, self.packed.add(index * row + first)),
                    );
                }
                let Rescale([mantissas, exponents, ..]) = load_rescale(
                    simd,
                    self.rescales.add(vector % self.columns * self.rescale_step),
                );
                let target = pixels
                    .target
                    .add(vector / 4 * pixels.step + vector % 4 * lanes);
                for lane in 0..lanes {
                    let multiplier = Multiplier {
                        mantissa: mantissas[lane],
                        exponent: exponents[lane],
                    };
                    *target.add(lane) = self.range.finish(multiplier.apply(sums[lane]));
                }
            }
        };
        (0..pixels.offsets.len() * self.columns).for_each(compute);
    }
}
