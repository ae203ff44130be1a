//! The two transforms of Winograd's method, with vectors across channels.
//!
//! Along one axis the points are 0, ±a, perhaps ±b, and infinity. The value at a point weighs the
//! pixels by the coefficients of the polynomial whose roots are the other finite points, and
//! result `i` weighs each point's product by its `i`th power.

#![allow(unsafe_code)]

use crate::arch::{Isa, Part, load, store};
use crate::finish::{Spot, zero};
use fearless_simd::prelude::*;
use tensorplan_core::kernel::loops::{Finish, Squares};

const A: f32 = Squares::points(4)[1];
const B: f32 = Squares::points(4)[3];

#[inline(always)]
fn evaluate_line<S: Isa, const POINTS: usize>(line: &mut [S::f32s; POINTS]) {
    match line[..] {
        [p, q, r, s] => line.copy_from_slice(&[r - p, r + q, r - q, s - q]),
        [p, q, r, s, t, u] => {
            let (product, sum) = (A * A * B * B, A * A + B * B);
            let (even_a, odd_a) = (r.mul_add(-B * B, t), q.mul_add(-B * B, s));
            let (even_b, odd_b) = (r.mul_add(-A * A, t), q.mul_add(-A * A, s));
            line.copy_from_slice(&[
                p.mul_add(product, r.mul_add(-sum, t)),
                odd_a.mul_add(A, even_a),
                odd_a.mul_add(-A, even_a),
                odd_b.mul_add(B, even_b),
                odd_b.mul_add(-B, even_b),
                q.mul_add(product, s.mul_add(-sum, u)),
            ]);
        }
        _ => unreachable!(),
    }
}

/// The results take the first places.
#[inline(always)]
fn interpolate_line<S: Isa, const POINTS: usize>(line: &mut [S::f32s; POINTS]) {
    match line[..] {
        [p, q, r, s] => line[..2].copy_from_slice(&[p + (q + r), (q - r) + s]),
        [p, q, r, s, t, u] => {
            let (even_a, odd_a, even_b, odd_b) = (q + r, q - r, s + t, s - t);
            line[..4].copy_from_slice(&[
                p + (even_a + even_b),
                odd_a.mul_add(A, odd_b * B),
                even_a.mul_add(A * A, even_b * (B * B)),
                odd_a.mul_add(A * A * A, odd_b.mul_add(B * B * B, u)),
            ]);
        }
        _ => unreachable!(),
    }
}

#[inline(always)]
fn column<V: Copy, const POINTS: usize>(
    square: &[[V; POINTS]; POINTS],
    index: usize,
) -> [V; POINTS] {
    let mut line = square[0];
    (0..POINTS).for_each(|row| line[row] = square[row][index]);
    line
}

pub unsafe fn evaluate<S: Isa>(squares: &Squares) {
    // SAFETY: the caller's promise.
    unsafe {
        let simd = S::assume();
        simd.vectorize(
            #[inline(always)]
            move || {
                if squares.side == 2 {
                    evaluate_as::<S, 4>(simd, squares)
                } else {
                    evaluate_as::<S, 6>(simd, squares)
                }
            },
        )
    }
}

pub unsafe fn interpolate<S: Isa>(squares: &Squares, finish: &Finish) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        let simd = S::assume();
        simd.vectorize(
            #[inline(always)]
            move || {
                if squares.side == 2 {
                    interpolate_as::<S, 4, 4>(simd, squares, finish)
                } else {
                    interpolate_as::<S, 6, 16>(simd, squares, finish)
                }
            },
        )
    }
}

#[inline(always)]
unsafe fn evaluate_as<S: Isa, const POINTS: usize>(simd: S, squares: &Squares) {
    let Squares {
        size,
        channels,
        pixels,
        line,
        values,
        steps,
        ..
    } = *squares;
    for index in 0..size[0].div_ceil(POINTS - 2) {
        for channel in (0..channels).step_by(S::f32s::LEN) {
            let (part, mut square) = (
                Part::of::<S, S::f32s>(channels - channel),
                [[zero(simd); POINTS]; POINTS],
            );
            let mut source = pixels
                .from([channel, index * (POINTS - 2)], 4)
                .address
                .cast::<f32>();
            let mut target = values.wrapping_add(index * steps[0] + channel);
            // SAFETY: the square lies in the input, and its values have room for whole vectors.
            unsafe {
                for row in &mut square {
                    for (across, pixel) in (0..).zip(&mut *row) {
                        *pixel = part.load(simd, source.offset(across * pixels.strides[1]));
                    }
                    evaluate_line::<S, POINTS>(row);
                    source = source.wrapping_offset(line);
                }
                for across in 0..POINTS {
                    let mut line = column(&square, across);
                    evaluate_line::<S, POINTS>(&mut line);
                    for (down, &value) in line.iter().enumerate() {
                        store(value, target.add(down * POINTS * steps[1]));
                    }
                    target = target.wrapping_add(steps[1]);
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn interpolate_as<S: Isa, const POINTS: usize, const RESULTS: usize>(
    simd: S,
    squares: &Squares,
    finish: &Finish,
) -> bool {
    let (
        Squares {
            size,
            channels,
            pixels,
            line,
            values,
            steps,
            ..
        },
        side,
    ) = (*squares, POINTS - 2);
    // Every product counts towards a corner of its square, so the sum of the corners tells of all.
    let mut check = zero::<S, S::f32s>(simd);
    for index in 0..size[0].div_ceil(side) {
        // Results that overhang take the place of an earlier one, which then replaces them.
        let mut rows = [0; RESULTS];
        (0..RESULTS).for_each(|at| {
            rows[at] = (at / side).min(size[1] - 1) * line as usize
                + (index * side + at % side).min(size[0] - 1)
        });
        for channel in (0..channels).step_by(S::f32s::LEN) {
            let (mut source, mut square) = (
                values.wrapping_add(index * steps[0] + channel),
                [[zero(simd); POINTS]; POINTS],
            );
            let mut results = [[check]; RESULTS];
            // SAFETY: the products are whole vectors, and the rows lie in the result.
            unsafe {
                for row in &mut square {
                    for product in &mut *row {
                        *product = load(simd, source);
                        source = source.wrapping_add(steps[1]);
                    }
                    interpolate_line::<S, POINTS>(row);
                }
                for across in 0..side {
                    let mut line = column(&square, across);
                    interpolate_line::<S, POINTS>(&mut line);
                    (0..side).for_each(|down| results[down * side + across] = [line[down]]);
                }
                let corners = (results[0][0] + results[side - 1][0])
                    + (results[RESULTS - side][0] + results[RESULTS - 1][0]);
                check = corners.mul_add(0.0, check);
                Spot {
                    rows,
                    column: channel,
                    last: Part::of::<S, S::f32s>(channels - channel),
                }
                .finish(simd, results, finish, pixels);
            }
        }
    }
    check.reduce_sum() == 0.0
}
