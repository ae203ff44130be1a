//! The register tile of products of bytes. Each 32-bit *word* holds four steps of the depth,
//! unsigned on the left and signed on the right.

#![allow(unsafe_code)]

use crate::arch::{Int8Isa, Part, load_row};
use fearless_simd::prelude::*;
use tensorplan_core::kernel::loops::Product;

pub unsafe fn multiply<S: Int8Isa>(product: &Product<'_>) {
    let vectors = product.columns.div_ceil(S::i32s::LEN);
    for panel in 0..vectors.div_ceil(S::TILE_VECTORS) {
        // SAFETY: each arm has as many vectors as the panel. Splitting words takes registers.
        unsafe {
            match (vectors - panel * S::TILE_VECTORS).min(S::TILE_VECTORS) {
                4 if S::DEPTH == 4 => rows::<S, 6, 4>(product, panel),
                4 if S::TILE_VECTORS == 4 => rows::<S, 4, 4>(product, panel),
                3 if S::TILE_VECTORS == 4 => rows::<S, 4, 3>(product, panel),
                2 => rows::<S, 4, 2>(product, panel),
                _ => rows::<S, 8, 1>(product, panel),
            }
        }
    }
}

/// All the rows of one panel. The last tile repeats the last row, rather than run past it.
#[inline(always)]
unsafe fn rows<S: Int8Isa, const HEIGHT: usize, const WIDTH: usize>(
    product: &Product<'_>,
    panel: usize,
) {
    // SAFETY: the caller's promise.
    let simd = unsafe { S::assume() };
    simd.vectorize(
        #[inline(always)]
        move || {
            let (product, column) = (*product, panel * S::TILE_VECTORS * S::i32s::LEN);
            let Some(offsets) = product.offsets else {
                return;
            };
            let last =
                Part::of::<S, S::f32s>(product.columns - column - (WIDTH - 1) * S::i32s::LEN);
            for first in (0..product.rows.div_ceil(HEIGHT)).map(|tile| tile * HEIGHT) {
                let mut right = product
                    .right
                    .cast::<i32>()
                    .wrapping_add(panel * product.panel_step);
                let (mut sums, mut lefts) = (
                    [[S::i32s::splat(simd, 0); WIDTH]; HEIGHT],
                    [product.left.cast::<i32>(); HEIGHT],
                );
                // SAFETY: the tile lies within the product, and an addend has whole vectors.
                unsafe {
                    for (index, left) in lefts.iter_mut().enumerate() {
                        *left = left.wrapping_offset(
                            *offsets
                                .windows
                                .get_unchecked((first + index).min(product.rows - 1)),
                        );
                    }
                    if let Some(addend) = product.finish.addends[0] {
                        sums = [load_row(simd, addend.address.cast::<i32>().add(column)); HEIGHT];
                    }
                    for &run in offsets.runs {
                        for step in run..run + product.depth as isize {
                            let weights = load_row::<S, S::i32s, WIDTH>(simd, right);
                            for (left, sums) in lefts.iter().zip(&mut sums) {
                                let inputs = S::i32s::splat(
                                    simd,
                                    left.wrapping_offset(step).read_unaligned(),
                                );
                                for (sum, weights) in sums.iter_mut().zip(weights) {
                                    *sum = dot(simd, *sum, inputs, weights);
                                }
                            }
                            right = right.wrapping_offset(product.right_pitch);
                        }
                    }
                    for (index, sums) in sums.iter().enumerate() {
                        let target = product
                            .target
                            .cast::<f32>()
                            .wrapping_offset((first + index) as isize * product.target_pitch)
                            .wrapping_add(column);
                        let mut row = [S::f32s::splat(simd, 0.0); WIDTH];
                        if first + index < product.rows {
                            (0..WIDTH).for_each(
                                #[inline(always)]
                                |vector| row[vector] = sums[vector].bitcast(),
                            );
                            last.store_row(&row, target);
                        }
                    }
                }
            }
        },
    );
}

/// Without an instruction for four bytes, the even and the odd ones are widened apart.
#[inline(always)]
fn dot<S: Int8Isa>(simd: S, sums: S::i32s, inputs: S::i32s, weights: S::i32s) -> S::i32s {
    if S::DEPTH == 4 {
        return simd.dot(sums, inputs, weights);
    }
    let (inputs, weights) = (inputs.bitcast::<S::u16s>(), weights.bitcast::<S::i16s>());
    let even = simd.dot(
        sums,
        (inputs & 0xFF).bitcast(),
        ((weights << 8) >> 8).bitcast(),
    );
    simd.dot(even, (inputs >> 8).bitcast(), (weights >> 8).bitcast())
}
