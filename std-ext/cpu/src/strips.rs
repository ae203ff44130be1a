//! Chains of float arithmetic, a strip of vectors at a time.
//!
//! The core's evaluator makes a pass over the tile for each operation, and for cheap ones the loads
//! and stores cost more than the work. Here a strip stays in registers from link to link.

#![allow(unsafe_code)]

use crate::arch::{Int8Isa, Isa, Part, load, store};
use crate::finish::zero;
use crate::loops::Vectors;
use fearless_simd::{f32x16, prelude::*};
use std::mem::MaybeUninit;
use std::ops::Add;
use tensorplan_core::expression::ScalarOp;
use tensorplan_core::kernel::loops::{Block, Chain, Link, Loops, MAX_LANES, Step};

/// The most vectors of a strip.
const LONGEST: usize = Chain::LONGEST_STRIP / MAX_LANES;
/// The rows of a strip, where rows are short.
const STACKED_ROWS: usize = 4;
/// How far ahead of a strip its operands are prefetched.
const PREFETCH_BYTES: usize = 6144;

pub unsafe fn run<S: Int8Isa, V: SimdFloat<S, Element: Add<Output = V::Element>>>(
    simd: S,
    chain: &Chain<'_>,
) {
    let stores_rows = chain.totals.is_none()
        && chain
            .links
            .last()
            .is_some_and(|store| store.operand.strides[1] != 0);
    let stacked = if stores_rows && chain.size[0] < 8 * V::LEN {
        chain.size[1] - chain.size[1] % STACKED_ROWS
    } else {
        0
    };
    // SAFETY: the caller's promise.
    unsafe {
        if stacked > 0 {
            stacks::<S, V>(simd, chain, stacked);
        }
        if stacked < chain.size[1] {
            rows::<S, V>(simd, chain, stacked);
        }
    }
}

/// Strips that lie across several short rows, up to row `end`.
#[inline(always)]
unsafe fn stacks<S: Int8Isa, V: SimdFloat<S>>(simd: S, chain: &Chain<'_>, end: usize) {
    let Chain {
        links,
        size: [columns, _],
        ..
    } = *chain;
    simd.vectorize(
        #[inline(always)]
        move || {
            for row in (0..end / STACKED_ROWS).map(|stack| stack * STACKED_ROWS) {
                let mut column = 0;
                macro_rules! across {
                    ($width:literal) => {{
                        let last = Part::of::<S, V>(columns - column - ($width - 1) * V::LEN);
                        // SAFETY: the strip lies within the rows.
                        unsafe {
                            strip::<S, V, STACKED_ROWS, $width>(simd, links, [column, row], last)
                        };
                        $width * V::LEN
                    }};
                }
                while column < columns {
                    column += match (columns - column).div_ceil(V::LEN) {
                        4 | 7.. if S::TILE_VECTORS == 4 => across!(4),
                        3.. if S::TILE_VECTORS == 4 => across!(3),
                        2.. => across!(2),
                        _ => across!(1),
                    };
                }
            }
        },
    );
}

/// Strips along each row from `first` on.
#[inline(always)]
unsafe fn rows<S: Int8Isa, V: SimdFloat<S, Element: Add<Output = V::Element>>>(
    simd: S,
    chain: &Chain<'_>,
    first: usize,
) {
    let Chain {
        links,
        size: [columns, rows],
        totals,
    } = *chain;
    simd.vectorize(
        #[inline(always)]
        move || {
            for row in first..rows {
                let (mut column, mut total) = (0, zero::<S, V>(simd));
                macro_rules! along {
                    ($width:expr) => {{
                        let last = Part::of::<S, V>(columns - column - ($width - 1) * V::LEN);
                        let at = [column, row];
                        // SAFETY: the strip lies within the row.
                        let [strip] = unsafe { strip::<S, V, 1, $width>(simd, links, at, last) };
                        if totals.is_some() {
                            total += sum(simd, strip, last);
                        }
                        $width * V::LEN
                    }};
                }
                while column < columns {
                    column += match (columns - column).div_ceil(V::LEN) {
                        LONGEST.. if S::TILE_VECTORS == 4 => along!(LONGEST),
                        8.. => along!(8),
                        4.. => along!(4),
                        3 => along!(3),
                        _ => along!(1),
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

/// The sum of a strip whose last vector is only in part.
#[inline(always)]
fn sum<S: Int8Isa, V: SimdFloat<S>, const N: usize>(simd: S, mut strip: [V; N], last: Part) -> V {
    strip[N - 1] = last.or(simd, strip[N - 1], zero(simd));
    for half in [8, 4, 2, 1] {
        (0..half.min(N.saturating_sub(half))).for_each(|index| strip[index] += strip[index + half]);
    }
    strip[0]
}

/// Takes one strip through all the links.
#[inline(always)]
unsafe fn strip<S: Int8Isa, V: SimdFloat<S>, const HEIGHT: usize, const WIDTH: usize>(
    simd: S,
    links: &[Link],
    corner: [usize; 2],
    last: Part,
) -> [[V; WIDTH]; HEIGHT] {
    let mut strip = [[zero::<S, V>(simd); WIDTH]; HEIGHT];
    for link in links {
        let Block { address, strides } = link.operand.from(corner, size_of::<V::Element>());
        // A spilled strip is whole vectors, because a partial store is not forwarded to a load.
        let (pitch, last) = if link.is_spill {
            ((WIDTH * V::LEN) as isize, Part::of::<S, V>(V::LEN))
        } else {
            (strides[1], last)
        };
        let row = |index: usize| {
            address
                .cast::<V::Element>()
                .wrapping_offset(index as isize * pitch)
        };
        if link.prefetches && HEIGHT == 1 {
            (0..(WIDTH * size_of::<V>()).div_ceil(64))
                .for_each(|line| S::prefetch(address.wrapping_add(PREFETCH_BYTES + 64 * line)));
        }
        macro_rules! each {
            (|$own:ident| $result:expr) => {
                for $own in strip.as_flattened_mut() {
                    *$own = $result;
                }
            };
            (|$own:pat_param, $other:ident| $result:expr) => {
                if link.is_uniform {
                    for (down, vectors) in strip.iter_mut().enumerate() {
                        // SAFETY: the operand holds the element.
                        let $other = V::splat(simd, unsafe { row(down).read_unaligned() });
                        for vector in vectors {
                            let $own = *vector;
                            *vector = $result;
                        }
                    }
                } else {
                    for (down, vectors) in strip.iter_mut().enumerate() {
                        for (across, vector) in vectors.iter_mut().enumerate() {
                            // SAFETY: the operand holds the strip.
                            let ($own, $other) = (*vector, unsafe {
                                last.load_of::<S, V, WIDTH>(simd, row(down), across)
                            });
                            *vector = $result;
                        }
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
            // SAFETY: only chains of `f32` call functions, and whole chunks are written first.
            Step::Function => unsafe {
                let (mut buffer, vectors) = (
                    MaybeUninit::<[f32x16<S>; LONGEST]>::uninit(),
                    strip.as_flattened_mut(),
                );
                let (start, chunks) = (
                    buffer.as_mut_ptr().cast::<V::Element>(),
                    (HEIGHT * WIDTH * V::LEN).div_ceil(MAX_LANES),
                );
                (0..chunks * MAX_LANES / V::LEN).for_each(|index| {
                    store(
                        vectors[index.min(HEIGHT * WIDTH - 1)],
                        start.add(index * V::LEN),
                    )
                });
                call(
                    simd,
                    link.op,
                    std::slice::from_raw_parts_mut(start.cast(), chunks),
                );
                (0..HEIGHT * WIDTH)
                    .for_each(|index| vectors[index] = load(simd, start.add(index * V::LEN)));
            },
            Step::Store => {
                for (down, vectors) in strip.iter().enumerate() {
                    // SAFETY: the operand has room for the strip.
                    unsafe { last.store_row(vectors, row(down)) };
                }
            }
        }
    }
    strip
}

/// Applies one of [`Step::FUNCTIONS`]. These are too long to repeat for each vector of each strip.
#[inline(never)]
fn call<S: Int8Isa>(simd: S, op: ScalarOp, chunks: &mut [[f32; MAX_LANES]]) {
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
    left.simd_ne(left)
        .select(left, left_wins.select(left, right))
}
