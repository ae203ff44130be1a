//! Loops along the rows of a tile. A row's last chunk overlaps the one before it. Where it
//! cannot, because the row is shorter than a chunk or is being replaced, it runs past the
//! row's end; such tiles need that slack, and rows are done in order.

use super::{Loops, MAX_LANES, Real};
use crate::DType;
use crate::descriptor::{Normalization, Reduction};
use crate::expression::ScalarOp;
use crate::number::Number;

/// `count` rows of `length` elements, `pitch` apart.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Rows<T> {
    pub start: *mut T,
    pub length: usize,
    pub count: usize,
    pub pitch: usize,
    /// Memory of the same extent that a loop over the rows prefetches.
    pub ahead: *const u8,
}

impl<T> Rows<T> {
    pub(in crate::kernel) fn dense(start: *const u8, [length, count]: [usize; 2]) -> Self {
        Self::new(start.cast_mut().cast(), [length, count], length)
    }

    pub(in crate::kernel) fn new(start: *mut T, [length, count]: [usize; 2], pitch: usize) -> Self {
        Self {
            start,
            length,
            count,
            pitch,
            ahead: start.cast(),
        }
    }

    pub(in crate::kernel) fn prefetching(self, ahead: *const u8) -> Self {
        Self { ahead, ..self }
    }

    /// Where a row's last chunk starts, if the loop writes to `results`.
    #[inline(always)]
    fn last_chunk<L: Loops>(&self, results: *mut T) -> usize {
        if results == self.start {
            self.length.saturating_sub(1) / L::LANES * L::LANES
        } else {
            self.length.saturating_sub(L::LANES)
        }
    }

    /// `function` of each element of a chunk of a row.
    #[inline(always)]
    unsafe fn read<L: Loops>(
        &self,
        row: usize,
        at: usize,
        function: impl Fn(T) -> T,
    ) -> [T; MAX_LANES]
    where
        T: Number,
    {
        let (mut chunk, first) = ([T::ZERO; MAX_LANES], row * self.pitch + at);
        L::between_chunks(self.ahead.wrapping_add(first * size_of::<T>()));
        for (lane, element) in chunk[..L::LANES].iter_mut().enumerate() {
            // SAFETY: the caller has a whole chunk there.
            *element = function(unsafe { *self.start.add(first).add(lane) });
        }
        chunk
    }

    /// The start of a row.
    #[inline(always)]
    pub fn row(&self, index: usize) -> *mut T {
        self.start.wrapping_add(index * self.pitch)
    }
}

/// Whole passes along rows of `f32`, which need no slack. Each function is safe to call if the
/// loops are available and its arguments describe valid memory.
#[derive(Clone, Copy, Debug)]
pub struct RowLoops {
    /// A softmax or a norm of each row.
    pub normalize: unsafe fn(&Normalizing),
    /// Raises each row's peak to its maximum, replaces the row by `exp(x − peak)`, and writes the
    /// sum of those. A peak of −∞ gives zeros. The peaks come first, and then the sums.
    pub exponentiate: unsafe fn(Rows<f32>, *mut f32, *mut f32),
}

/// The work of [`RowLoops::normalize`]. The results have the pitch of the rows.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Normalizing {
    pub normalization: Normalization,
    pub epsilon: f32,
    pub rows: Rows<f32>,
    pub results: *mut f32,
    /// Whether more rows and results follow these, and are not in a near cache.
    pub prefetches: bool,
}

impl Normalizing {
    /// A log-softmax whose exponentials sum to less than this sums them again without the peak.
    pub const LOPSIDED: f32 = 1.01;
}

/// The result of reducing nothing.
pub fn identity<T: Number>(reduction: Reduction) -> T {
    match reduction.op() {
        ScalarOp::Add => T::ZERO,
        ScalarOp::Mul => T::ONE,
        ScalarOp::Max => T::LEAST,
        _ => T::GREATEST,
    }
}

/// Runs `$body` with `$combine` as the reduction's function on `$T`.
macro_rules! with_combine {
    ($reduction:expr, $T:ty, $combine:ident => $body:expr) => {
        with_combine!($reduction, $T, $combine => $body; Add plus, Mul times, Max greater, Min lesser)
    };
    ($reduction:expr, $T:ty, $combine:ident => $body:expr; $($op:ident $function:ident),*) => {
        match $reduction.op() {
            $(ScalarOp::$op => {
                let $combine = <$T>::$function;
                $body
            })*
            _ => (),
        }
    };
}
pub(in crate::kernel) use with_combine;

/// Combines a row's chunks. Of the one at `last`, only the lanes that are new count.
#[inline(always)]
fn fold_row<L: Loops, T: Number>(
    [length, last]: [usize; 2],
    identity: T,
    combine: impl Fn(T, T) -> T,
    chunk: impl Fn(usize) -> [T; MAX_LANES],
) -> T {
    macro_rules! merge {
        ($total:ident, $chunk:expr) => {
            let chunk = $chunk;
            (0..L::LANES).for_each(|lane| $total[lane] = combine($total[lane], chunk[lane]));
        };
    }
    // Independent totals hide the latency of combining, and shorten the chains of rounding.
    let ([mut total, mut other], mut at) = ([[identity; MAX_LANES]; 2], 0);
    while at + 2 * L::LANES <= length {
        merge!(total, chunk(at));
        merge!(other, chunk(at + L::LANES));
        at += 2 * L::LANES;
    }
    if at + L::LANES <= length {
        merge!(total, chunk(at));
        at += L::LANES;
    }
    if at < length {
        let (mut ragged, first, count) = (chunk(last), (at - last) as u32, (length - at) as u32);
        (0..L::LANES).for_each(|lane| {
            ragged[lane] = if (lane as u32).wrapping_sub(first) < count {
                ragged[lane]
            } else {
                identity
            }
        });
        merge!(other, ragged);
    }
    merge!(total, other);
    // Through memory, so that the halving does not set the width of the loops above.
    let mut total = if L::LANES > 1 {
        core::hint::black_box(total)
    } else {
        total
    };
    for half in [8, 4, 2, 1].into_iter().filter(|&half| half < L::LANES) {
        (0..half).for_each(|lane| total[lane] = combine(total[lane], total[lane + half]));
    }
    total[0]
}

#[inline(always)]
unsafe fn write<L: Loops, T: Number>(chunk: &[T; MAX_LANES], target: *mut T) {
    for (lane, &element) in chunk[..L::LANES].iter().enumerate() {
        // SAFETY: the caller has room for a whole chunk there.
        unsafe { *target.add(lane) = element };
    }
}

/// For each row, combines `function(element, parameter of the row)` into its total.
#[inline(always)]
unsafe fn fold_rows<L: Loops, T: Number>(
    rows: Rows<T>,
    totals: *mut T,
    identity: T,
    combine: impl Fn(T, T) -> T + Copy,
    function: impl Fn(T, usize) -> T + Copy,
) {
    // SAFETY: the caller has a total for each row, and slack after the rows.
    unsafe {
        L::vectorize(
            #[inline(always)]
            move || {
                for index in 0..rows.count {
                    let total = fold_row::<L, T>(
                        [rows.length, rows.last_chunk::<L>(totals)],
                        identity,
                        combine,
                        #[inline(always)]
                        |at| rows.read::<L>(index, at, |x| function(x, index)),
                    );
                    *totals.add(index) = combine(*totals.add(index), total);
                }
            },
        );
    }
}

/// Combines each row into its total.
pub unsafe fn fold<L: Loops, T: Number>(reduction: Reduction, rows: Rows<T>, totals: *mut T) {
    // SAFETY: as for `fold_rows`.
    unsafe {
        with_combine!(reduction, T, combine => fold_rows::<L, T>(rows, totals, identity(reduction), combine, |x, _| x))
    }
}

/// Combines each column into its total. The rows and the totals need slack.
pub unsafe fn fold_columns<L: Loops, T: Number>(
    reduction: Reduction,
    rows: Rows<T>,
    totals: *mut T,
) {
    let totals = Rows::new(totals, [rows.length, 1], 0);
    // SAFETY: the caller has a total for each column, and the slack.
    with_combine!(reduction, T, combine => unsafe {
        L::vectorize(#[inline(always)] move || {
            for at in (0..rows.length.div_ceil(L::LANES)).map(|chunk| chunk * L::LANES) {
                let mut total = totals.read::<L>(0, at, |x| x);
                for index in 0..rows.count {
                    let chunk = rows.read::<L>(index, at, |x| x);
                    (0..L::LANES).for_each(|lane| total[lane] = combine(total[lane], chunk[lane]));
                }
                write::<L, T>(&total, totals.start.add(at));
            }
        });
    });
}

/// Combines each element, in order, into its row's total, and writes every running total.
pub unsafe fn scan<T: Number>(
    reduction: Reduction,
    rows: Rows<T>,
    totals: *mut T,
    running: *mut T,
) {
    with_combine!(reduction, T, combine => for index in 0..rows.count {
        // SAFETY: the caller has a total for each row, and a place for each element.
        unsafe {
            let (row, running, mut total) = (rows.row(index), running.add(index * rows.length), *totals.add(index));
            for at in 0..rows.length {
                total = combine(total, *row.add(at));
                *running.add(at) = total;
            }
            *totals.add(index) = total;
        }
    });
}

/// Takes each row's maximum into its total. NaN may be missed, for a caller that meets it again.
pub unsafe fn fold_peaks<L: Loops, T: Real>(rows: Rows<T>, peaks: *mut T) {
    // SAFETY: as for `fold_rows`.
    unsafe {
        fold_rows::<L, T>(
            rows,
            peaks,
            T::LEAST,
            |a, b| if b > a { b } else { a },
            |x, _| x,
        )
    }
}

/// Adds each row's `Σ (x − centre)²` to its total.
pub unsafe fn fold_squares<L: Loops, T: Real>(rows: Rows<T>, centres: *const T, totals: *mut T) {
    // SAFETY: as for `fold_rows`; and there is a centre for each row.
    unsafe {
        fold_rows::<L, T>(rows, totals, T::ZERO, T::plus, move |x, row| {
            (x - *centres.add(row)) * (x - *centres.add(row))
        })
    }
}

/// Writes `exp(x − peak)` for each element, and adds each row's sum to its total. The
/// results may replace the rows if those are whole chunks apart.
pub unsafe fn fold_exponentials<L: Loops, T: Real>(
    rows: Rows<T>,
    peaks: *const T,
    totals: *mut T,
    results: *mut T,
) {
    let last = rows.last_chunk::<L>(results);
    // SAFETY: as for `fold_rows`; and `results` has the pitch and the slack of the rows.
    unsafe {
        L::vectorize(
            #[inline(always)]
            move || {
                for index in 0..rows.count {
                    let (results, peak) = (results.add(index * rows.pitch), *peaks.add(index));
                    let total = fold_row::<L, T>(
                        [rows.length, last],
                        T::ZERO,
                        T::plus,
                        #[inline(always)]
                        |at| {
                            let chunk = rows.read::<L>(
                                index,
                                at,
                                #[inline(always)]
                                |x| T::unary::<L>(ScalarOp::Exp, x - peak),
                            );
                            write::<L, T>(&chunk, results.add(at));
                            chunk
                        },
                    );
                    *totals.add(index) = *totals.add(index) + total;
                }
            },
        );
    }
}

/// [`RowLoops::exponentiate`], for any float and any loops. The rows must be whole chunks apart.
pub unsafe fn exponentiate<L: Loops, T: Real>(rows: Rows<T>, peaks: *mut T, sums: *mut T) {
    // SAFETY: the caller has a peak and a sum for each row, and slack after the rows.
    unsafe {
        if let (Some(loops), DType::F32) = (L::ROWS, T::DTYPE) {
            return (loops.exponentiate)(
                Rows::new(rows.start.cast(), [rows.length, rows.count], rows.pitch),
                peaks.cast(),
                sums.cast(),
            );
        }
        fold_peaks::<L, T>(rows, peaks);
        for index in 0..rows.count {
            let (row, shift) = (
                Rows {
                    start: rows.row(index),
                    count: 1,
                    ..rows
                },
                Some(*peaks.add(index))
                    .filter(|&peak| peak != T::LEAST)
                    .unwrap_or(T::ZERO),
            );
            *sums.add(index) = T::ZERO;
            fold_exponentials::<L, T>(row, &shift, sums.add(index), row.start);
        }
    }
}

/// Writes `(x − centre) · factor` for each element, with each row's own two parameters.
/// The results may replace the rows if those are whole chunks apart.
pub unsafe fn shift_and_scale<L: Loops, T: Real>(
    rows: Rows<T>,
    parameters: impl Fn(usize) -> [T; 2],
    results: *mut T,
) {
    let last = rows.last_chunk::<L>(results);
    // SAFETY: `results` has the pitch and the slack of the rows.
    unsafe {
        L::vectorize(
            #[inline(always)]
            move || {
                for index in 0..rows.count {
                    let (results, [centre, factor]) =
                        (results.add(index * rows.pitch), parameters(index));
                    for at in (0..rows.length.div_ceil(L::LANES))
                        .map(|chunk| (chunk * L::LANES).min(last))
                    {
                        write::<L, T>(
                            &rows.read::<L>(index, at, |x| (x - centre) * factor),
                            results.add(at),
                        );
                    }
                }
            },
        );
    }
}
