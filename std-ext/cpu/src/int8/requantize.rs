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

    #[inline(always)]
    fn apply<const SIGNED: bool>(&self, simd: S, sums: S::i32s) -> S::i32s {
        let rest = if SIGNED { sums + (sums >> 31) } else { sums };
        (simd.multiply_high(sums, self.multiplier, self.offset) + rest) >> self.shift
    }
}

#[inline(always)]
fn clamp<S: Int8Isa>(values: S::i32s, range: OutputRange) -> S::i32s {
    values.max(i32::from(range.min)).min(i32::from(range.max))
}

/// An add of two vectors of `i8` values. The result still has to be saturated.
#[inline(always)]
pub fn add<S: Int8Isa>(
    simd: S,
    proved: &ProvedAdd,
    range: OutputRange,
    [coarse, fine]: [S::i32s; 2],
) -> S::i32s {
    const BITS: u32 = QuantizedAdd::FRACTION_BITS;
    let fine = Rescales::splat(simd, proved.fine_rescale)
        .apply::<true>(simd, (fine << BITS) + proved.fine_offset);
    let sums = (coarse << (BITS - 1)) + proved.coarse_offset + fine;
    let results = Rescales::splat(simd, proved.output).apply::<true>(simd, sums);
    if range.is_full() {
        results
    } else {
        clamp::<S>(results, range)
    }
}

/// One column of a tile's sums, and where its results go.
pub struct Column<S: Int8Isa> {
    /// The first pixel's sums. The others follow `stride` vectors apart.
    pub sums: *const S::i32s,
    /// The multipliers. The offsets and the shifts follow `stride` vectors apart.
    pub rescales: *const i32,
    pub stride: usize,
    pub pixels: usize,
    /// The lanes that are real channels.
    pub count: usize,
    /// The first pixel's results, and the residual for them. Pixels are `pitch` apart.
    pub output: *mut i8,
    pub residual: *const i8,
    pub pitch: usize,
}

impl<S: Int8Isa> Column<S> {
    /// Requantises the sums, adds the residual, and stores the results.
    #[inline(always)]
    pub unsafe fn finish(&self, simd: S, header: &ConvHeader) {
        let (range, is_whole) = (header.output, self.count == S::i32s::LEN);
        // SAFETY: the caller's pointers are valid for all pixels.
        unsafe {
            match (header.tier, header.residual()) {
                (Tier::GENERAL, _) => self.finish_general(header),
                (Tier::RECTIFIED, None) if range.is_full() && is_whole => {
                    self.store::<false>(simd, S::i32s::LEN, None)
                }
                (_, None) if range.is_full() && is_whole => {
                    self.store::<true>(simd, S::i32s::LEN, None)
                }
                (_, None) => self.store::<true>(simd, self.count, Some(range)),
                (_, Some(addition)) => self.add_and_store(simd, header, *addition),
            }
        }
    }

    #[inline(always)]
    unsafe fn load_rescales(&self, simd: S) -> Rescales<S> {
        let row = self.stride * S::i32s::LEN;
        // SAFETY: three rows of rescales end each packed block.
        unsafe {
            Rescales {
                multiplier: load(simd, self.rescales),
                offset: load(simd, self.rescales.add(row)),
                shift: load(simd, self.rescales.add(2 * row)),
            }
        }
    }

    #[inline(always)]
    unsafe fn store<const SIGNED: bool>(&self, simd: S, count: usize, range: Option<OutputRange>) {
        // SAFETY: as in `finish`.
        unsafe {
            let rescales = self.load_rescales(simd);
            for pixel in 0..self.pixels {
                let mut results =
                    rescales.apply::<SIGNED>(simd, *self.sums.add(pixel * self.stride));
                if let Some(range) = range {
                    results = clamp::<S>(results, range);
                }
                simd.store_bytes(results, self.output.add(pixel * self.pitch), count);
            }
        }
    }

    #[inline(always)]
    unsafe fn add_and_store(&self, simd: S, header: &ConvHeader, addition: Addition) {
        let range = header.output;
        // SAFETY: as in `finish`.
        unsafe {
            let rescales = self.load_rescales(simd);
            for pixel in 0..self.pixels {
                let own = clamp::<S>(
                    rescales.apply::<true>(simd, *self.sums.add(pixel * self.stride)),
                    range,
                );
                let residual = simd.load_bytes(self.residual.add(pixel * self.pitch), self.count);
                let Some((proved, inputs)) = addition.proved(own, residual) else {
                    return self.finish_general(header);
                };
                let results = add(simd, proved, addition.definition().output, inputs);
                simd.store_bytes(results, self.output.add(pixel * self.pitch), self.count);
            }
        }
    }

    /// The same an element at a time, for constants that have no short form.
    #[cold]
    #[inline(never)]
    unsafe fn finish_general(&self, header: &ConvHeader) {
        let row = self.stride * S::i32s::LEN;
        for lane in 0..self.count {
            // SAFETY: as in `finish`.
            unsafe {
                let [multiplier, offset, shift] =
                    [0, 1, 2].map(|index| *self.rescales.add(index * row + lane));
                let rescale = Rescale {
                    multiplier,
                    offset,
                    shift,
                };
                for pixel in 0..self.pixels {
                    let (sum, index) = (
                        *self.sums.cast::<i32>().add(pixel * row + lane),
                        pixel * self.pitch + lane,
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
