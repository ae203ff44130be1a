//! The register tile of the floating-point matrix product.

#![allow(unsafe_code)]

use crate::arch::{Isa, Part, load_row, prefetch_far};
use crate::finish::{Spot, zero};
use fearless_simd::prelude::*;
use tensorplan_core::kernel::loops::{Block, Product};

/// The rows of a tile that is a whole panel wide.
const ROWS: usize = 6;
/// The rows of a tile at most half that wide, which needs more to hide the latency.
const TALL_ROWS: usize = 8;

/// The next address to prefetch, which moves on with each step of the depth.
#[derive(Clone, Copy)]
struct Ahead {
    address: *const u8,
    step: usize,
}

/// A few rows of the left factor stay in the first-level cache while the panels stream by.
pub unsafe fn multiply<S: Isa, V: SimdFloat<S>>(simd: S, product: &Product<'_>) {
    let (vectors, mut row) = (product.columns.div_ceil(V::LEN), 0);
    let mut ahead = Ahead {
        address: product.right,
        step: 0,
    };
    if product.prefetch.bytes > 0 {
        let depth = product.depth * product.offsets.map_or(1, |offsets| offsets.runs.len());
        let steps = product.rows.div_ceil(ROWS) * vectors.div_ceil(S::TILE_VECTORS) * depth;
        ahead = Ahead {
            address: product.prefetch.start,
            step: product.prefetch.bytes.div_ceil(steps.max(1)).min(128),
        };
    }
    while row < product.rows {
        let rows = match product.rows - row {
            TALL_ROWS.. if 2 * vectors <= S::TILE_VECTORS => TALL_ROWS,
            // Two middling tiles beat a whole one and a sliver.
            left @ (7 | 8) => left / 2,
            left => left.min(ROWS),
        };
        // SAFETY: the rows lie within the product.
        ahead.address = unsafe {
            match rows {
                1 => band::<S, V, 1>(simd, product, row, ahead),
                2 => band::<S, V, 2>(simd, product, row, ahead),
                3 => band::<S, V, 3>(simd, product, row, ahead),
                4 => band::<S, V, 4>(simd, product, row, ahead),
                5 => band::<S, V, 5>(simd, product, row, ahead),
                ROWS => band::<S, V, ROWS>(simd, product, row, ahead),
                _ => band::<S, V, TALL_ROWS>(simd, product, row, ahead),
            }
        };
        row += rows;
    }
}

/// All the panels, for `HEIGHT` rows from `row` on. It returns how far it has prefetched.
#[inline(always)]
unsafe fn band<S: Isa, V: SimdFloat<S>, const HEIGHT: usize>(
    simd: S,
    product: &Product<'_>,
    row: usize,
    mut ahead: Ahead,
) -> *const u8 {
    simd.vectorize(
        #[inline(always)]
        move || {
            let (vectors, is_wide) = (
                product.columns.div_ceil(V::LEN),
                S::TILE_VECTORS == 4 && HEIGHT <= ROWS,
            );
            for panel in 0..vectors.div_ceil(S::TILE_VECTORS) {
                // SAFETY: each arm has as many vectors as the panel.
                ahead.address = unsafe {
                    match (vectors - panel * S::TILE_VECTORS).min(S::TILE_VECTORS) {
                        4 if is_wide => tile::<S, V, HEIGHT, 4>(simd, product, [row, panel], ahead),
                        3 if is_wide => tile::<S, V, HEIGHT, 3>(simd, product, [row, panel], ahead),
                        2 => tile::<S, V, HEIGHT, 2>(simd, product, [row, panel], ahead),
                        _ => tile::<S, V, HEIGHT, 1>(simd, product, [row, panel], ahead),
                    }
                };
            }
            ahead.address
        },
    )
}

#[inline(always)]
unsafe fn tile<S: Isa, V: SimdFloat<S>, const HEIGHT: usize, const WIDTH: usize>(
    simd: S,
    product: &Product<'_>,
    [row, panel]: [usize; 2],
    mut ahead: Ahead,
) -> *const u8 {
    let (mut rows, mut lefts) = ([0; HEIGHT], [product.left.cast::<V::Element>(); HEIGHT]);
    let right = product
        .right
        .cast::<V::Element>()
        .wrapping_add(panel * product.panel_step);
    let mut sums = [[zero::<S, V>(simd); WIDTH]; HEIGHT];
    // SAFETY: the caller's tile lies within the product.
    unsafe {
        for index in 0..HEIGHT {
            rows[index] = row + index;
            lefts[index] = lefts[index].wrapping_offset(match product.offsets {
                Some(offsets) => *offsets.windows.get_unchecked(row + index),
                None => (row + index) as isize * product.left_pitch,
            });
        }
        let runs = product.offsets.map_or(&[0][..], |offsets| offsets.runs);
        // Narrower tiles have no loads to spare for prefetching.
        match if WIDTH == S::TILE_VECTORS && HEIGHT > 2 {
            ahead.step
        } else {
            0
        } {
            0 => accumulate::<S, V, HEIGHT, WIDTH, 0>(
                simd, &mut sums, lefts, runs, right, product, &mut ahead,
            ),
            1..=64 => accumulate::<S, V, HEIGHT, WIDTH, 1>(
                simd, &mut sums, lefts, runs, right, product, &mut ahead,
            ),
            _ => accumulate::<S, V, HEIGHT, WIDTH, 2>(
                simd, &mut sums, lefts, runs, right, product, &mut ahead,
            ),
        }
        let column = panel * S::TILE_VECTORS * V::LEN;
        let spot = Spot {
            rows,
            column,
            last: Part::of::<S, V>(product.columns - column - (WIDTH - 1) * V::LEN),
        };
        let target = Block {
            address: product.target,
            strides: [1, product.target_pitch],
        };
        if product.accumulates {
            spot.add(simd, &mut sums, target);
        }
        spot.finish(simd, sums, &product.finish, target);
    }
    ahead.address
}

/// The innermost loop, which prefetches `LINES` at each step. A branch in it would make LLVM spill.
#[inline(always)]
unsafe fn accumulate<
    S: Isa,
    V: SimdFloat<S>,
    const HEIGHT: usize,
    const WIDTH: usize,
    const LINES: usize,
>(
    simd: S,
    sums: &mut [[V; WIDTH]; HEIGHT],
    lefts: [*const V::Element; HEIGHT],
    runs: &[isize],
    mut right: *const V::Element,
    &Product {
        depth, right_pitch, ..
    }: &Product<'_>,
    ahead: &mut Ahead,
) {
    for &run in runs {
        for step in run..run + depth as isize {
            // SAFETY: the caller's rows have these runs, and its panel a row for each step.
            unsafe {
                let factors = load_row::<S, V, WIDTH>(simd, right);
                (0..LINES).for_each(|line| prefetch_far(ahead.address.wrapping_add(64 * line)));
                ahead.address = ahead
                    .address
                    .wrapping_add(if LINES > 0 { ahead.step } else { 0 });
                for (left, sums) in lefts.iter().zip(&mut *sums) {
                    let element = V::splat(simd, *left.wrapping_offset(step));
                    for (sum, factor) in sums.iter_mut().zip(factors) {
                        *sum = element.mul_add(factor, *sum);
                    }
                }
            }
            right = right.wrapping_offset(right_pitch);
        }
    }
}
