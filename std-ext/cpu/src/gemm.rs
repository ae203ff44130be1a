//! The register tile of the floating-point matrix product.
#![allow(unsafe_code)]

use crate::arch::{Isa, load, load_row, store};
use fearless_simd::prelude::*;
use tensorplan_core::kernel::loops::Product;

/// The rows of a tile that is a whole panel wide.
const ROWS: usize = 6;

/// The rows of a tile at most half that wide, which needs more to hide the latency.
const TALL_ROWS: usize = 8;

/// A few rows of the left factor stay in the first-level cache while the panels stream by.
pub unsafe fn multiply<S: Isa, V: SimdFloat<S>>(simd: S, product: &Product) {
    let (vectors, mut row) = (product.columns / V::LEN, 0);
    while row < product.rows {
        let rows = match product.rows - row {
            TALL_ROWS.. if 2 * vectors <= S::TILE_VECTORS => TALL_ROWS,
            // Two middling tiles beat a whole one and a sliver.
            left @ (7 | 8) => left / 2,
            left => left.min(ROWS),
        };
        // SAFETY: the rows lie within the product.
        unsafe {
            match rows {
                1 => band::<S, V, 1>(simd, product, row),
                2 => band::<S, V, 2>(simd, product, row),
                3 => band::<S, V, 3>(simd, product, row),
                4 => band::<S, V, 4>(simd, product, row),
                5 => band::<S, V, 5>(simd, product, row),
                ROWS => band::<S, V, ROWS>(simd, product, row),
                _ => band::<S, V, TALL_ROWS>(simd, product, row),
            }
        }
        row += rows;
    }
}

/// All the panels, for `HEIGHT` rows from `row` on.
#[inline(always)]
unsafe fn band<S: Isa, V: SimdFloat<S>, const HEIGHT: usize>(
    simd: S,
    product: &Product,
    row: usize,
) {
    simd.vectorize(
        #[inline(always)]
        move || {
            let (vectors, is_wide) = (
                product.columns / V::LEN,
                S::TILE_VECTORS == 4 && HEIGHT <= ROWS,
            );
            for panel in 0..vectors.div_ceil(S::TILE_VECTORS) {
                // SAFETY: each arm has as many vectors as the panel.
                unsafe {
                    match (vectors - panel * S::TILE_VECTORS).min(S::TILE_VECTORS) {
                        4 if is_wide => tile::<S, V, HEIGHT, 4>(simd, product, row, panel),
                        3 if is_wide => tile::<S, V, HEIGHT, 3>(simd, product, row, panel),
                        2 => tile::<S, V, HEIGHT, 2>(simd, product, row, panel),
                        _ => tile::<S, V, HEIGHT, 1>(simd, product, row, panel),
                    }
                }
            }
        },
    );
}

#[inline(always)]
unsafe fn tile<S: Isa, V: SimdFloat<S>, const HEIGHT: usize, const WIDTH: usize>(
    simd: S,
    product: &Product,
    row: usize,
    panel: usize,
) {
    let left = product
        .left
        .cast::<V::Element>()
        .wrapping_offset(row as isize * product.left_pitch);
    let mut right = product
        .right
        .cast::<V::Element>()
        .wrapping_add(panel * product.panel_step);
    let target = product
        .target
        .cast::<V::Element>()
        .wrapping_offset(row as isize * product.target_pitch);
    let target = target.wrapping_add(panel * S::TILE_VECTORS * V::LEN);
    let zero = V::from_bytes(V::ByteVector::splat(simd, 0));
    let mut sums = [[zero; WIDTH]; HEIGHT];
    // SAFETY: the caller's tile lies within the product.
    unsafe {
        for step in 0..product.depth {
            let factors = load_row::<S, V, WIDTH>(simd, right);
            for (row, sums) in sums.iter_mut().enumerate() {
                let element = V::splat(
                    simd,
                    *left.offset(row as isize * product.left_pitch).add(step),
                );
                for (sum, factor) in sums.iter_mut().zip(factors) {
                    *sum = element.mul_add(factor, *sum);
                }
            }
            right = right.wrapping_offset(product.right_pitch);
        }
        for (row, sums) in sums.iter().enumerate() {
            for (column, &sum) in sums.iter().enumerate() {
                let target = target
                    .offset(row as isize * product.target_pitch)
                    .add(column * V::LEN);
                store(
                    if product.accumulates {
                        sum + load::<S, V>(simd, target)
                    } else {
                        sum
                    },
                    target,
                );
            }
        }
    }
}
