//! Chains of float arithmetic, a strip of vectors at a time.
//!
//! The core's evaluator makes a pass over the tile for each operation, and for cheap ones the loads
//! and stores cost more than the work. Here a strip stays in registers from link to link.

#![allow(unsafe_code)]

use crate::arch::{Isa, Part, load_row, store};
use crate::finish::zero;
use crate::loops::Vectors;
use fearless_simd::{f32x16, prelude::*};
use std::mem::MaybeUninit;
use std::ops::Add;
use tensorplan_core::expression::ScalarOp;
use tensorplan_core::kernel::loops::{Chain, Link, Loops, MAX_LANES, Step};

/// The most vectors of a strip.
const LONGEST: usize = 16;
/// How far ahead of a strip its operands are prefetched.
const PREFETCH_BYTES: usize = 3072;

pub unsafe fn run<S: Isa, V: SimdFloat<S, Element: Add<Output = V::Element>>>(
    simd: S,
    chain: &Chain<'_>,
) {
    let Chain {
        links,
        size: [columns, rows],
        totals,
    } = *chain;
    simd.vectorize(
        #[inline(always)]
        move || {
            for row in 0..rows {
                let (mut column, mut total) = (0, zero::<S, V>(simd));
                while column < columns {
                    let (corner, left, total) =
                        ([column, row], columns - column, totals.map(|_| &mut total));
                    // SAFETY: each strip lies within the row.
                    column += unsafe {
                        match left.div_ceil(V::LEN) {
                            LONGEST.. if S::TILE_VECTORS == 4 => {
                                strip::<S, V, LONGEST>(simd, links, corner, left, total)
                            }
                            8.. => strip::<S, V, 8>(simd, links, corner, left, total),
                            4.. => strip::<S, V, 4>(simd, links, corner, left, total),
                            2.. => strip::<S, V, 2>(simd, links, corner, left, total),
                            _ => strip::<S, V, 1>(simd, links, corner, left, total),
                        }
                    };
                }
                if let Some(totals) = totals.map(<*mut u8>::cast::<V::Element>) {
                    // SAFETY: there is a total for each row.
                    unsafe { *totals.add(row) = *totals.add(row) + total.reduce_sum() };
                }
            }
        },
    );
}

/// Takes one strip, of up to `left` elements, through all the links, and returns its length.
#[inline(always)]
unsafe fn strip<S: Isa, V: SimdFloat<S>, const N: usize>(
    simd: S,
    links: &[Link],
    corner: [usize; 2],
    left: usize,
    total: Option<&mut V>,
) -> usize {
    let (mut strip, last) = (
        [zero::<S, V>(simd); N],
        Part::of::<S, V>(left - (N - 1) * V::LEN),
    );
    for link in links {
        let address = link
            .operand
            .from(corner, size_of::<V::Element>())
            .address
            .cast::<V::Element>();
        if link.prefetches {
            (0..(N * size_of::<V>()).div_ceil(64)).for_each(|line| {
                S::prefetch(
                    address
                        .cast::<u8>()
                        .wrapping_add(PREFETCH_BYTES + 64 * line),
                )
            });
        }
        macro_rules! each {
            (|$own:ident| $result:expr) => {
                for $own in &mut strip {
                    *$own = $result;
                }
            };
            (|$own:pat_param, $other:ident| $result:expr) => {
                if link.is_uniform {
                    // SAFETY: the operand holds the element.
                    let $other = V::splat(simd, unsafe { address.read_unaligned() });
                    for vector in &mut strip {
                        let $own = *vector;
                        *vector = $result;
                    }
                } else {
                    for (index, vector) in strip.iter_mut().enumerate() {
                        // SAFETY: the operand holds the strip.
                        let ($own, $other) = (*vector, unsafe {
                            last.load_of::<S, V, N>(simd, address, index)
                        });
                        *vector = $result;
                    }
                }
            };
        }
        match link.step {
            Step::Load => each!(|_, y| y),
            Step::Add => each!(|x, y| x + y),
            Step::Sub => each!(|x, y| x - y),
            Step::SubFrom => each!(|x, y| y - x),
            Step::Mul => each!(|x, y| x * y),
            Step::Div => each!(|x, y| x / y),
            Step::DivInto => each!(|x, y| y / x),
            Step::Max => each!(|x, y| greater(x, y)),
            Step::MaxWith => each!(|x, y| greater(y, x)),
            Step::Min => each!(|x, y| choose(y.simd_gt(x), x, y)),
            Step::MinWith => each!(|x, y| choose(x.simd_gt(y), y, x)),
            Step::Square => each!(|x| *x * *x),
            Step::Neg => each!(|x| -*x),
            Step::Abs => each!(|x| x.abs()),
            Step::Sqrt => each!(|x| x.sqrt()),
            // SAFETY: only chains of `f32` call functions, and the buffer is written before it is read.
            Step::Function => unsafe {
                let mut buffer = MaybeUninit::<[f32x16<S>; LONGEST]>::uninit();
                let start = buffer.as_mut_ptr().cast::<V::Element>();
                (0..N.max(MAX_LANES / V::LEN))
                    .for_each(|index| store(strip[index.min(N - 1)], start.add(index * V::LEN)));
                call(
                    simd,
                    link.op,
                    std::slice::from_raw_parts_mut(start.cast(), (N * V::LEN).div_ceil(MAX_LANES)),
                );
                strip = load_row(simd, start);
            },
            // SAFETY: the operand has room for the strip.
            Step::Store => unsafe { last.store_row(&strip, address) },
        }
    }
    if let Some(total) = total {
        let is_real = V::Mask::from_bitmask(simd, (1 << (left - (N - 1) * V::LEN).min(V::LEN)) - 1);
        strip[N - 1] = is_real.select(strip[N - 1], zero(simd));
        for half in [8, 4, 2, 1] {
            (0..if half < N { half } else { 0 })
                .for_each(|index| strip[index] += strip[index + half]);
        }
        *total += strip[0];
    }
    N * V::LEN
}

/// Applies one of [`Step::FUNCTIONS`]. These are too long to repeat for each vector of each strip.
#[inline(never)]
fn call<S: Isa>(simd: S, op: ScalarOp, chunks: &mut [[f32; MAX_LANES]]) {
    macro_rules! dispatch {
        ($($index:literal)*) => {$(
            if op == Step::FUNCTIONS[$index] {
                return simd.vectorize(#[inline(always)] move || {
                    for chunk in chunks {
                        Vectors::<S>::between_chunks(chunk.as_ptr().cast());
                        for element in chunk {
                            *element = Vectors::<S>::math_f32(const { Step::FUNCTIONS[$index] }, *element);
                        }
                    }
                });
            }
        )*};
    }
    dispatch!(0 1 2 3 4 5 6);
}

/// The greater, or NaN; of two zeros, the right one.
#[inline(always)]
pub fn greater<S: Isa, V: SimdFloat<S>>(left: V, right: V) -> V {
    choose(left.simd_gt(right), left, right)
}

/// `left` where it wins or is NaN, and else `right`.
#[inline(always)]
fn choose<S: Isa, V: SimdFloat<S>>(left_wins: V::Mask, left: V, right: V) -> V {
    (left_wins | left.simd_ne(left)).select(left, right)
}
