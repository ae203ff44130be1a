//! The register tile of depthwise convolutions and pools: a few neighbouring windows, by a few
//! vectors of channels. Taps that fall on padding are skipped.

#![allow(unsafe_code)]

use crate::arch::{Isa, Part, load_row};
use crate::finish::{Spot, zero};
use crate::strips::greater;
use fearless_simd::prelude::*;
use std::ops::Range;
use tensorplan_core::kernel::loops::{Combination, MAX_LANES, Sweep};

/// For `TAPS`, any window at all.
const ANY: usize = 0;

pub unsafe fn sweep<S: Isa>(sweep: &Sweep) {
    let ([across, _], is_weighted) = (
        sweep.axes,
        matches!(sweep.combination, Combination::Weighted(_)),
    );
    // The usual windows slide: each pixel is loaded once, for all the windows that cover it.
    let window = if is_weighted && across.dilation == 1 {
        [across.taps, across.stride]
    } else {
        [ANY; 2]
    };
    // SAFETY: the caller's promise, and no tile is wider than a row.
    unsafe {
        match (window, across.outputs) {
            ([3, 1], 6..) => columns::<S, 6, 2, 3, 1>(sweep),
            ([3, 1], 3..) => columns::<S, 3, 4, 3, 1>(sweep),
            ([3, 2], 6..) => columns::<S, 6, 2, 3, 2>(sweep),
            ([3, 2], 3..) => columns::<S, 3, 4, 3, 2>(sweep),
            ([5, 1], 4..) => columns::<S, 4, 2, 5, 1>(sweep),
            ([5, 2], 4..) => columns::<S, 4, 2, 5, 2>(sweep),
            (_, 4..) => columns::<S, 4, 2, ANY, 0>(sweep),
            _ => columns::<S, 1, 4, ANY, 0>(sweep),
        }
    }
}

/// The channels, `WIDTH` vectors at a time where there are enough of them, and enough registers.
#[inline(always)]
unsafe fn columns<
    S: Isa,
    const COUNT: usize,
    const WIDTH: usize,
    const TAPS: usize,
    const STRIDE: usize,
>(
    sweep: &Sweep,
) {
    let vectors = sweep.channels.div_ceil(S::f32s::LEN);
    let wide = if const { S::TILE_VECTORS == 4 || COUNT == 1 } {
        vectors - vectors % WIDTH
    } else {
        0
    };
    // SAFETY: the caller's promise.
    unsafe {
        if wide > 0 {
            rows::<S, COUNT, WIDTH, TAPS, STRIDE>(sweep, 0..wide);
        }
        if wide < vectors {
            rows::<S, COUNT, 1, TAPS, STRIDE>(sweep, wide..vectors);
        }
    }
}

/// All the windows, `COUNT` at a time. A row's last tile overlaps the one before it.
#[inline(always)]
unsafe fn rows<
    S: Isa,
    const COUNT: usize,
    const WIDTH: usize,
    const TAPS: usize,
    const STRIDE: usize,
>(
    sweep: &Sweep,
    vectors: Range<usize>,
) {
    // SAFETY: the caller's promise.
    let simd = unsafe { S::assume() };
    simd.vectorize(
        #[inline(always)]
        move || {
            let sweep = *sweep;
            let [across, down] = sweep.axes;
            for y in 0..down.outputs {
                let taps = down.taps_inside(y);
                for x in (0..across.outputs.div_ceil(COUNT))
                    .map(|tile| (tile * COUNT).min(across.outputs - COUNT))
                {
                    let mut rows = [0; COUNT];
                    (0..COUNT).for_each(|index| rows[index] = y * across.outputs + x + index);
                    let (left, corner) = (
                        across.index(x, 0),
                        down.index(y, taps.start).wrapping_mul(down.step),
                    );
                    for column in (0..vectors.len() / WIDTH)
                        .map(|tile| (vectors.start + tile * WIDTH) * S::f32s::LEN)
                    {
                        let spot = Spot {
                            rows,
                            column,
                            last: Part::of::<S, S::f32s>(
                                sweep.channels - column - (WIDTH - 1) * S::f32s::LEN,
                            ),
                        };
                        let line = sweep.source.wrapping_offset(corner).wrapping_add(column);
                        // SAFETY: the tile's windows are the sweep's.
                        unsafe {
                            tile::<S, COUNT, WIDTH, TAPS, STRIDE>(
                                simd,
                                &sweep,
                                &spot,
                                line,
                                left,
                                [taps.start, taps.end],
                            )
                        };
                    }
                }
            }
        },
    );
}

/// `line` is the first that the windows meet, `left` the first window's column, and `lines` their taps down.
#[inline(always)]
unsafe fn tile<
    S: Isa,
    const COUNT: usize,
    const WIDTH: usize,
    const TAPS: usize,
    const STRIDE: usize,
>(
    simd: S,
    sweep: &Sweep,
    spot: &Spot<COUNT>,
    mut line: *const f32,
    left: isize,
    lines: [usize; 2],
) {
    let ([across, down], pitch) = (sweep.axes, sweep.channels.next_multiple_of(MAX_LANES));
    let mut sums = [[zero::<S, S::f32s>(simd); WIDTH]; COUNT];
    // Runs `$body` on each vector of the pixel in column `$x` of the line, unless that is padding.
    macro_rules! at {
        ($x:expr, |$vector:ident, $pixel:ident| $body:expr) => {
            let x = left + ($x) as isize;
            if (x as usize) < across.size {
                for $vector in 0..WIDTH {
                    let $pixel = spot.last.load_of::<S, S::f32s, WIDTH>(
                        simd,
                        line.wrapping_offset(x * across.step),
                        $vector,
                    );
                    $body;
                }
            }
        };
    }
    macro_rules! each_tap {
        (|$index:pat_param| $weights:expr, |$sum:ident, $pixel:ident, $factor:pat_param| $result:expr) => {
            for tap_down in lines[0]..lines[1] {
                for tap in 0..across.taps {
                    let $index = tap_down * across.taps + tap;
                    let factors: [_; WIDTH] = $weights;
                    for (window, sums) in sums.iter_mut().enumerate() {
                        at!(
                            window * across.stride + tap * across.dilation,
                            |vector, $pixel| {
                                let ($sum, $factor) = (sums[vector], factors[vector]);
                                sums[vector] = $result;
                            }
                        );
                    }
                }
                line = line.wrapping_offset(down.step.wrapping_mul(down.dilation as isize));
            }
        };
    }
    // SAFETY: only pixels inside the source are read, and each tap has a row of weights if any has.
    unsafe {
        match sweep.combination {
            Combination::Weighted(weights) if TAPS != ANY => {
                for tap_down in lines[0]..lines[1] {
                    let mut factors = [sums[0]; TAPS];
                    for (tap, factors) in factors.iter_mut().enumerate() {
                        *factors = load_row(
                            simd,
                            weights.add((tap_down * TAPS + tap) * pitch + spot.column),
                        );
                    }
                    macro_rules! slide {
                        ($($x:literal)*) => {$(
                            if $x < (COUNT - 1) * STRIDE + TAPS {
                                at!($x, |vector, pixel| for (window, sums) in sums.iter_mut().enumerate() {
                                    if let Some(factors) = factors.get(usize::wrapping_sub($x, window * STRIDE)) {
                                        sums[vector] = pixel.mul_add(factors[vector], sums[vector]);
                                    }
                                });
                            }
                        )*};
                    }
                    slide!(0 1 2 3 4 5 6 7 8 9 10 11 12);
                    line = line.wrapping_offset(down.step.wrapping_mul(down.dilation as isize));
                }
            }
            _ if TAPS != ANY => {}
            Combination::Weighted(weights) => {
                each_tap!(
                    |tap| load_row::<S, S::f32s, WIDTH>(
                        simd,
                        weights.add(tap * pitch + spot.column)
                    ),
                    |sum, pixel, factor| pixel.mul_add(factor, sum)
                );
            }
            Combination::Max => {
                sums = [[S::f32s::splat(simd, f32::NEG_INFINITY); WIDTH]; COUNT];
                each_tap!(|_| [(); WIDTH], |peak, pixel, ()| greater(peak, pixel));
            }
            Combination::Mean(divisors) => {
                each_tap!(|_| [(); WIDTH], |sum, pixel, ()| sum + pixel);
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
