//! The register tile of depthwise convolutions and pools: a few windows by a few vectors of channels.

#![allow(unsafe_code)]

use crate::arch::{Isa, Part, load_row};
use crate::finish::{Spot, zero};
use crate::strips::greater;
use fearless_simd::prelude::*;
use tensorplan_core::kernel::loops::{Combination, MAX_LANES, Sweep};

pub unsafe fn sweep<S: Isa>(sweep: &Sweep<'_>) {
    // SAFETY: the caller's promise, and each arm has no more vectors than are left.
    unsafe {
        let (simd, mut column) = (S::assume(), 0);
        while column < sweep.channels {
            column += match (sweep.channels - column).div_ceil(S::f32s::LEN) {
                4.. if S::TILE_VECTORS == 4 => columns::<S, 4, 4>(simd, sweep, column),
                2.. => columns::<S, 4, 2>(simd, sweep, column),
                _ => columns::<S, 8, 1>(simd, sweep, column),
            };
        }
    }
}

/// All the windows, for `WIDTH` vectors from `column` on. It returns how many channels that is.
#[inline(always)]
unsafe fn columns<S: Isa, const HEIGHT: usize, const WIDTH: usize>(
    simd: S,
    sweep: &Sweep<'_>,
    column: usize,
) -> usize {
    simd.vectorize(
        #[inline(always)]
        move || {
            let last = Part::of::<S, S::f32s>(sweep.channels - column - (WIDTH - 1) * S::f32s::LEN);
            let count = sweep.offsets.windows.len();
            for first in (0..count).step_by(HEIGHT) {
                let mut rows = [0; HEIGHT];
                (0..HEIGHT).for_each(|index| rows[index] = (first + index).min(count - 1));
                // SAFETY: the rows are windows of the sweep.
                unsafe { tile::<S, HEIGHT, WIDTH>(simd, sweep, &Spot { rows, column, last }) };
            }
        },
    );
    WIDTH * S::f32s::LEN
}

#[inline(always)]
unsafe fn tile<S: Isa, const HEIGHT: usize, const WIDTH: usize>(
    simd: S,
    sweep: &Sweep<'_>,
    spot: &Spot<HEIGHT>,
) {
    let mut sums = [[zero::<S, S::f32s>(simd); WIDTH]; HEIGHT];
    let mut windows = [sweep.source.wrapping_add(spot.column); HEIGHT];
    // SAFETY: every tap of a window lies in the source, and has a row of weights if there are any.
    unsafe {
        for (window, row) in windows.iter_mut().zip(spot.rows) {
            *window = window.wrapping_offset(*sweep.offsets.windows.get_unchecked(row));
        }
        macro_rules! each {
            ($tap:expr, |$sum:ident, $pixel:ident, $vector:pat_param| $result:expr) => {
                for (window, sums) in windows.iter().zip(&mut sums) {
                    for (index, sum) in sums.iter_mut().enumerate() {
                        let ($sum, $vector) = (*sum, index);
                        let $pixel = spot.last.load_of::<S, S::f32s, WIDTH>(
                            simd,
                            window.wrapping_offset($tap),
                            index,
                        );
                        *sum = $result;
                    }
                }
            };
        }
        match sweep.combination {
            Combination::Weighted(weights) => {
                let mut weights = weights.add(spot.column);
                for &tap in sweep.offsets.runs {
                    let factors = load_row::<S, S::f32s, WIDTH>(simd, weights);
                    each!(tap, |sum, pixel, vector| pixel
                        .mul_add(factors[vector], sum));
                    weights = weights.wrapping_add(sweep.channels.next_multiple_of(MAX_LANES));
                }
            }
            Combination::Max => {
                sums = [[S::f32s::splat(simd, f32::NEG_INFINITY); WIDTH]; HEIGHT];
                for &tap in sweep.offsets.runs {
                    each!(tap, |peak, pixel, _| greater(peak, pixel));
                }
            }
            Combination::Mean(divisors) => {
                for &tap in sweep.offsets.runs {
                    each!(tap, |sum, pixel, _| sum + pixel);
                }
                for (sums, row) in sums.iter_mut().zip(spot.rows) {
                    for sum in sums {
                        *sum /= *divisors.add(row);
                    }
                }
            }
        }
        spot.finish(simd, sums, &sweep.finish, sweep.target);
    }
}
