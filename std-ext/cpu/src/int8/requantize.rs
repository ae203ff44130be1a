//! From sums to outputs, a vector at a time. The core's `Rescale` has the arithmetic.

use crate::arch::{Int8Isa, load};
use fearless_simd::prelude::*;
use tensorplan_core::descriptor::QuantizedAdd;
use tensorplan_core::fixed_point::OutputRange;
use tensorplan_core::kernel::int8::{Addition, ConvHeader, ProvedAdd, Rescale, Tier};

/// A [`Rescale`] for each lane.
#[derive(Clone, Copy)]
struct Rescales<S: Int8Isa> {
    multiplier: S::i32s,
    offset: S::i32s,
    shift: S::i32s,
}

impl<S: Int8Isa> Rescales<S> {
    #[inline(always)]
    fn splat(
        simd: S,
        Rescale {
            multiplier,
            offset,
            shift,
        }: Rescale,
    ) -> Self {
        let splat = S::i32s::splat;
        Self {
            multiplier: splat(simd, multiplier),
            offset: splat(simd, offset),
            shift: splat(simd, shift),
        }
    }
}

/// Applies each rescale to its own vector. The chain of dependent instructions is long,
/// so the vectors go through it side by side.
#[inline(always)]
fn rescale<S: Int8Isa, const SIGNED: bool, const N: usize>(
    simd: S,
    rescales: &[Rescales<S>; N],
    sums: [S::i32s; N],
) -> [S::i32s; N] {
    let mut results = sums;
    for (result, rescale) in results.iter_mut().zip(rescales) {
        *result = simd.multiply_high(*result, rescale.multiplier, rescale.offset);
    }
    for ((result, rescale), sums) in results.iter_mut().zip(rescales).zip(sums) {
        *result = (*result + if SIGNED { sums + (sums >> 31) } else { sums }) >> rescale.shift;
    }
    results
}

#[inline(always)]
fn clamp<S: Int8Isa, const N: usize>(values: &mut [S::i32s; N], range: OutputRange) {
    for value in values {
        *value = value.max(i32::from(range.min)).min(i32::from(range.max));
    }
}

/// An add of vectors of `i8` values. The results still have to be saturated.
#[inline(always)]
pub fn add<S: Int8Isa, const N: usize>(
    simd: S,
    proved: &ProvedAdd,
    range: OutputRange,
    [coarse, mut fine]: [[S::i32s; N]; 2],
) -> [S::i32s; N] {
    const BITS: u32 = QuantizedAdd::FRACTION_BITS;
    for fine in &mut fine {
        *fine = (*fine << BITS) + proved.fine_offset;
    }
    let mut sums =
        rescale::<S, true, N>(simd, &[Rescales::splat(simd, proved.fine_rescale); N], fine);
    for (sum, coarse) in sums.iter_mut().zip(coarse) {
        *sum += (coarse << (BITS - 1)) + proved.coarse_offset;
    }
    let mut results = rescale::<S, true, N>(simd, &[Rescales::splat(simd, proved.output); N], sums);
    if !range.is_full() {
        clamp::<S, N>(&mut results, range);
    }
    results
}

/// The sums of some pixels for one block of columns, and where their results go.
pub struct Batch<S: Int8Isa> {
    /// Column by column within each pixel.
    pub sums: *const S::i32s,
    /// The block's rows of multipliers, offsets and shifts.
    pub rescales: *const i32,
    pub columns: usize,
    pub pixels: usize,
    /// The lanes of a pixel that are real channels.
    pub channels: usize,
    /// The first pixel's results, and the residual for them. Pixels are `pitch` apart.
    pub output: *mut i8,
    pub residual: *const i8,
    pub pitch: usize,
}

/// `N` adjacent vectors of sums, taken again and again at a fixed distance.
struct Walk<S: Int8Isa, const N: usize> {
    rescales: [Rescales<S>; N],
    /// The first vector of sums, and the distance to the next `N`.
    sums: [usize; 2],
    /// Where each vector's results go, and the distance to the next `N`.
    outputs: [usize; N],
    output_step: usize,
    rounds: usize,
    /// The lanes of each vector that are real channels.
    count: usize,
}

impl<S: Int8Isa> Batch<S> {
    /// Requantises the sums, adds the residual, and stores the results.
    #[inline(always)]
    pub unsafe fn finish(&self, simd: S, header: &ConvHeader) {
        let lanes = S::i32s::LEN;
        let is_proved = header
            .residual()
            .is_none_or(|addition| addition.proved((), ()).is_some());
        // SAFETY: the caller's pointers are valid for all pixels and channels.
        unsafe {
            if header.tier == Tier::GENERAL || !is_proved {
                return self.finish_general(header);
            }
            // Four vectors at a time, where each two of them are adjacent in the output.
            let pairs_adjoin = self.columns.is_multiple_of(2) || self.pitch == lanes;
            let mut done = 0;
            if pairs_adjoin && self.channels == self.columns * lanes {
                let shift = self.columns.trailing_zeros();
                let mut walk = Walk {
                    rescales: [self.load_rescales(simd, 0); 4],
                    sums: [0, 4],
                    outputs: [0; 4],
                    output_step: (4 >> shift) * self.pitch,
                    rounds: self.pixels * self.columns / 4,
                    count: lanes,
                };
                for vector in 1..4 {
                    let column = vector & (self.columns - 1);
                    walk.rescales[vector] = self.load_rescales(simd, column);
                    walk.outputs[vector] = (vector >> shift) * self.pitch + column * lanes;
                }
                self.walk(simd, header, &walk);
                done = (4 * walk.rounds) >> shift;
            }
            for column in 0..if done < self.pixels { self.columns } else { 0 } {
                let walk = Walk {
                    rescales: [self.load_rescales(simd, column)],
                    sums: [done * self.columns + column, self.columns],
                    outputs: [done * self.pitch + column * lanes],
                    output_step: self.pitch,
                    rounds: self.pixels - done,
                    count: lanes.min(self.channels - column * lanes),
                };
                self.walk(simd, header, &walk);
            }
        }
    }

    #[inline(always)]
    unsafe fn load_rescales(&self, simd: S, column: usize) -> Rescales<S> {
        let row = self.columns * S::i32s::LEN;
        // SAFETY: three rows of rescales end each packed block.
        unsafe {
            let first = self.rescales.add(column * S::i32s::LEN);
            Rescales {
                multiplier: load(simd, first),
                offset: load(simd, first.add(row)),
                shift: load(simd, first.add(2 * row)),
            }
        }
    }

    /// Picks the loop for the header, so that none has a test inside.
    #[inline(always)]
    unsafe fn walk<const N: usize>(&self, simd: S, header: &ConvHeader, walk: &Walk<S, N>) {
        let range = header.output;
        // SAFETY: as in `finish`.
        unsafe {
            match header.residual() {
                Some(&addition) => self.store::<true, N>(simd, walk, Some(range), Some(addition)),
                None if !range.is_full() => self.store::<true, N>(simd, walk, Some(range), None),
                None if header.tier == Tier::SIGNED => {
                    self.store::<true, N>(simd, walk, None, None)
                }
                None => self.store::<false, N>(simd, walk, None, None),
            }
        }
    }

    #[inline(always)]
    unsafe fn store<const SIGNED: bool, const N: usize>(
        &self,
        simd: S,
        walk: &Walk<S, N>,
        range: Option<OutputRange>,
        addition: Option<Addition>,
    ) {
        for round in 0..walk.rounds {
            let index = round * walk.output_step;
            // SAFETY: as in `finish`.
            unsafe {
                let sums = self
                    .sums
                    .add(walk.sums[0] + round * walk.sums[1])
                    .cast::<[S::i32s; N]>()
                    .read();
                let mut results = rescale::<S, SIGNED, N>(simd, &walk.rescales, sums);
                if let Some(range) = range {
                    clamp::<S, N>(&mut results, range);
                }
                if let Some(addition) = &addition {
                    let mut residuals = results;
                    for (residual, offset) in residuals.iter_mut().zip(walk.outputs) {
                        *residual = simd.load_bytes(self.residual.add(index + offset), walk.count);
                    }
                    if let Some((proved, inputs)) = addition.proved(results, residuals) {
                        results = add(simd, proved, addition.definition().output, inputs);
                    }
                }
                let output = self.output.add(index);
                match (&results[..], &walk.outputs[..]) {
                    (&[a, b, c, d], &[first, _, third, _]) => {
                        simd.store_four([a, b, c, d], [output.add(first), output.add(third)])
                    }
                    _ => simd.store_bytes(results[0], output.add(walk.outputs[0]), walk.count),
                }
            }
        }
    }

    /// The same an element at a time, for constants that have no short form.
    #[cold]
    #[inline(never)]
    unsafe fn finish_general(&self, header: &ConvHeader) {
        let row = self.columns * S::i32s::LEN;
        for channel in 0..self.channels {
            // SAFETY: as in `finish`.
            unsafe {
                let [multiplier, offset, shift] =
                    [0, 1, 2].map(|index| *self.rescales.add(index * row + channel));
                let rescale = Rescale {
                    multiplier,
                    offset,
                    shift,
                };
                for pixel in 0..self.pixels {
                    let (sum, index) = (
                        *self.sums.cast::<i32>().add(pixel * row + channel),
                        pixel * self.pitch + channel,
                    );
                    let own = match header.tier {
                        Tier::GENERAL => rescale.apply_general(sum, header.output),
                        _ => header.output.clamp(rescale.apply(sum)),
                    };
                    let add = |addition: &Addition| {
                        addition.definition().apply(own, *self.residual.add(index))
                    };
                    *self.output.add(index) = header.residual().map_or(own, add);
                }
            }
        }
    }
}
