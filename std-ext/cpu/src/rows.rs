//! Softmax and the norms of `f32` rows that fit the first-level cache.
//!
//! Short rows are taken four at a time, and long ones with four totals, to hide latency.

#![allow(unsafe_code)]

use crate::arch::{Isa, Part};
use crate::math;
use fearless_simd::prelude::*;
use tensorplan_core::descriptor::Normalization;
use tensorplan_core::kernel::loops::{Normalizing, Rows};

/// The longest row that counts as short.
const SHORT: usize = 256;
/// How far ahead of large operands they are prefetched.
const PREFETCH_BYTES: usize = 8192;

/// `HEIGHT` rows, which are folded into `TOTALS` vectors each.
#[derive(Clone, Copy)]
struct Group<S, const HEIGHT: usize, const TOTALS: usize> {
    simd: S,
    rows: Rows<f32>,
    results: *mut f32,
    ahead: usize,
}

/// Runs `$body` for each group of rows, with the index of its first.
macro_rules! each_group {
    ($S:ty, $rows:expr, $results:expr, $ahead:expr, |$group:ident, $first:pat_param| $body:expr) => {{
        let (simd, rows, mut first) = (<$S>::assume(), $rows, 0);
        simd.vectorize(
            #[inline(always)]
            move || {
                while first < rows.count {
                    let (own, results) = (
                        Rows {
                            start: rows.row(first),
                            ..rows
                        },
                        $results.wrapping_add(first * rows.pitch),
                    );
                    macro_rules! with {
                        ($height:literal, $totals:literal) => {{
                            let ($group, $first) = (
                                Group::<$S, $height, $totals> {
                                    simd,
                                    rows: own,
                                    results,
                                    ahead: $ahead,
                                },
                                first,
                            );
                            $body;
                            $height
                        }};
                    }
                    first += match rows.count - first {
                        _ if rows.length > SHORT => with!(1, 4),
                        4.. => with!(4, 1),
                        _ => with!(1, 1),
                    };
                }
            },
        )
    }};
}

pub unsafe fn normalize<S: Isa>(work: &Normalizing) {
    let ahead = if work.prefetches { PREFETCH_BYTES } else { 0 };
    // SAFETY: the caller's promise.
    unsafe {
        each_group!(S, work.rows, work.results, ahead, |group, _| group
            .normalize(work.normalization, work.epsilon))
    }
}

pub unsafe fn exponentiate<S: Isa>(rows: Rows<f32>, peaks: *mut f32, sums: *mut f32) {
    // SAFETY: the caller has a peak and a sum for each row.
    unsafe {
        each_group!(S, rows, rows.start, 0, |group, first| group
            .exponentiate(peaks.add(first), sums.add(first)))
    }
}

impl<S: Isa, const HEIGHT: usize, const TOTALS: usize> Group<S, HEIGHT, TOTALS> {
    #[inline(always)]
    unsafe fn normalize(self, normalization: Normalization, epsilon: f32) {
        let length = self.rows.length as f32;
        // SAFETY: the group's rows and results are valid.
        unsafe {
            let (mut source, mut centres, mut factors) = (self, [0.0; HEIGHT], [1.0; HEIGHT]);
            let mut shifts = [0.0; HEIGHT];
            match normalization {
                Normalization::Softmax => {
                    factors = self.exponentials::<true>(self.peaks()).map(f32::recip);
                    (source.rows.start, source.ahead) = (self.results, 0);
                }
                Normalization::LogSoftmax => {
                    centres = self.peaks();
                    let sums = self.exponentials::<false>(centres);
                    shifts = sums.map(f32::ln);
                    // Beside the peak's one, a small sum of the other terms has lost the digits that its logarithm needs.
                    if sums.iter().any(|&sum| sum < Normalizing::LOPSIDED) {
                        let others = self.sums(
                            #[inline(always)]
                            |row, at, part| {
                                let term =
                                    math::decay(self.simd, self.load(row, at, part) - centres[row]);
                                term.simd_lt(0.5)
                                    .select(term, S::f32s::splat(self.simd, 0.0))
                            },
                        );
                        (0..HEIGHT)
                            .filter(|&row| sums[row] < Normalizing::LOPSIDED)
                            .for_each(|row| shifts[row] = others[row].ln_1p());
                    }
                }
                Normalization::Layer | Normalization::Rms => {
                    if normalization == Normalization::Layer {
                        centres = self
                            .sums(
                                #[inline(always)]
                                |row, at, part| self.load(row, at, part),
                            )
                            .map(|sum| sum / length);
                    }
                    let squares = self.sums(
                        #[inline(always)]
                        |row, at, part| {
                            let deviation = self.load(row, at, part) - centres[row];
                            deviation * deviation
                        },
                    );
                    factors = squares.map(|sum| (sum / length + epsilon).sqrt().recip());
                }
            }
            // Only the stores count. A maximum comes off first, so that it cannot swallow a logarithm.
            source.sums(
                #[inline(always)]
                |row, at, part| {
                    let result = (source.load(row, at, part) - centres[row])
                        .mul_sub(factors[row], shifts[row]);
                    source.store(result, row, at, part);
                    result
                },
            );
        }
    }

    #[inline(always)]
    unsafe fn exponentiate(self, peaks: *mut f32, sums: *mut f32) {
        // SAFETY: the caller has a peak and a sum for each row.
        unsafe {
            let (peaks, mut shifts) = (&mut *peaks.cast::<[f32; HEIGHT]>(), self.peaks());
            for (peak, shift) in peaks.iter_mut().zip(&mut shifts) {
                *peak = if *shift > *peak { *shift } else { *peak };
                *shift = if *peak == f32::NEG_INFINITY {
                    0.0
                } else {
                    *peak
                };
            }
            *sums.cast() = self.exponentials::<true>(shifts);
        }
    }

    /// NaN may be missed, since the exponentials meet it again.
    #[inline(always)]
    unsafe fn peaks(self) -> [f32; HEIGHT] {
        // SAFETY: `fold` stays within the rows.
        self.fold(
            f32::NEG_INFINITY,
            #[inline(always)]
            |total, x| x.max(total),
            #[inline(always)]
            |peak| peak.reduce_max(),
            #[inline(always)]
            |row, at, part| unsafe { self.load(row, at, part) },
        )
    }

    /// Each row's `Σ exp(x − peak)`. With `STORES`, the terms become the results.
    #[inline(always)]
    unsafe fn exponentials<const STORES: bool>(self, peaks: [f32; HEIGHT]) -> [f32; HEIGHT] {
        // SAFETY: `fold` stays within the rows.
        self.sums(
            #[inline(always)]
            |row, at, part| unsafe {
                let term = math::decay(self.simd, self.load(row, at, part) - peaks[row]);
                if STORES {
                    self.store(term, row, at, part);
                }
                term
            },
        )
    }

    #[inline(always)]
    unsafe fn load(self, row: usize, at: usize, part: Part) -> S::f32s {
        // SAFETY: the caller's part lies in the row.
        unsafe { part.load(self.simd, self.rows.row(row).add(at)) }
    }

    /// The pass that stores also prefetches, both rows and results.
    #[inline(always)]
    unsafe fn store(self, vector: S::f32s, row: usize, at: usize, part: Part) {
        let [source, target] = [self.rows.start, self.results]
            .map(|start| start.wrapping_add(row * self.rows.pitch + at));
        if self.ahead > 0 {
            S::prefetch(source.wrapping_byte_add(self.ahead).cast());
            S::prefetch(target.wrapping_byte_add(self.ahead).cast());
        }
        // SAFETY: the caller's part lies in the row.
        unsafe { part.store(vector, target) }
    }

    #[inline(always)]
    fn sums(self, term: impl Fn(usize, usize, Part) -> S::f32s) -> [f32; HEIGHT] {
        self.fold(
            0.0,
            #[inline(always)]
            |total, x| total + x,
            #[inline(always)]
            |total| total.reduce_sum(),
            term,
        )
    }

    /// Combines `term(row, column, part)` over each row.
    #[inline(always)]
    fn fold(
        self,
        identity: f32,
        combine: impl Fn(S::f32s, S::f32s) -> S::f32s,
        reduce: impl Fn(S::f32s) -> f32,
        term: impl Fn(usize, usize, Part) -> S::f32s,
    ) -> [f32; HEIGHT] {
        let (lanes, length, identity) = (
            S::f32s::LEN,
            self.rows.length,
            S::f32s::splat(self.simd, identity),
        );
        let (mut totals, mut at, mut results) = ([[identity; TOTALS]; HEIGHT], 0, [0.0; HEIGHT]);
        while at + TOTALS * lanes <= length {
            for (index, total) in totals.as_flattened_mut().iter_mut().enumerate() {
                *total = combine(
                    *total,
                    term(
                        index / TOTALS,
                        at + index % TOTALS * lanes,
                        Part::of::<S, S::f32s>(lanes),
                    ),
                );
            }
            at += TOTALS * lanes;
        }
        while at < length {
            let part = Part::of::<S, S::f32s>(length - at);
            for (row, totals) in totals.iter_mut().enumerate() {
                totals[0] = combine(totals[0], part.or(self.simd, term(row, at, part), identity));
            }
            at += lanes;
        }
        for (result, totals) in results.iter_mut().zip(&mut totals) {
            (1..TOTALS).for_each(
                #[inline(always)]
                |index| totals[0] = combine(totals[0], totals[index]),
            );
            *result = reduce(totals[0]);
        }
        results
    }
}
