//! The end of every register tile: bias, residual, bounds, and the store.

#![allow(unsafe_code)]

use crate::arch::{Isa, Part};
use fearless_simd::prelude::*;
use tensorplan_core::kernel::loops::{Block, Finish};

/// Where a register tile lies in its result.
#[derive(Clone, Copy)]
pub struct Spot<const HEIGHT: usize> {
    /// Where several are the same, the first one's sums count.
    pub rows: [usize; HEIGHT],
    pub column: usize,
    /// What there is of the last vector of a row.
    pub last: Part,
}

impl<const HEIGHT: usize> Spot<HEIGHT> {
    #[inline(always)]
    fn row<T>(&self, block: Block, index: usize) -> *mut T {
        block
            .address
            .cast::<T>()
            .wrapping_offset(self.rows[index] as isize * block.strides[1])
            .wrapping_add(self.column)
    }

    #[inline(always)]
    pub unsafe fn add<S: Isa, V: SimdFloat<S>, const WIDTH: usize>(
        &self,
        simd: S,
        sums: &mut [[V; WIDTH]; HEIGHT],
        addend: Block,
    ) {
        for (index, sums) in sums.iter_mut().enumerate() {
            for (vector, sum) in sums.iter_mut().enumerate() {
                // SAFETY: the caller's addend holds the tile.
                *sum += unsafe {
                    self.last
                        .load_of::<S, V, WIDTH>(simd, self.row(addend, index), vector)
                };
            }
        }
    }

    #[inline(always)]
    pub unsafe fn finish<S: Isa, V: SimdFloat<S>, const WIDTH: usize>(
        &self,
        simd: S,
        mut sums: [[V; WIDTH]; HEIGHT],
        finish: &Finish,
        target: Block,
    ) {
        // SAFETY: the caller's addends and target hold the tile, and each bound is an element.
        unsafe {
            if let Some(addend) = finish.addends[0] {
                self.add(simd, &mut sums, addend);
            }
            if let Some(addend) = finish.addends[1] {
                self.add(simd, &mut sums, addend);
            }
            if let (Some([slope, offset]), [Some(least), Some(greatest)]) =
                (finish.gate, finish.bounds)
            {
                let (slope, offset, least, greatest): (V, V, V, V) = (
                    splat(simd, slope),
                    splat(simd, offset),
                    splat(simd, least),
                    splat(simd, greatest),
                );
                for sum in sums.as_flattened_mut() {
                    *sum *= at_most(at_least(*sum * slope + offset, least), greatest);
                }
            } else {
                if let Some(least) = finish.bounds[0] {
                    let least = splat(simd, least);
                    for sum in sums.as_flattened_mut() {
                        *sum = at_least(*sum, least);
                    }
                }
                if let Some(greatest) = finish.bounds[1] {
                    let greatest = splat(simd, greatest);
                    for sum in sums.as_flattened_mut() {
                        *sum = at_most(*sum, greatest);
                    }
                }
            }
            for (index, sums) in sums.iter().enumerate().rev() {
                self.last.store_row(sums, self.row(target, index));
            }
        }
    }
}

#[inline(always)]
pub fn zero<S: Isa, V: SimdFloat<S>>(simd: S) -> V {
    V::from_bytes(V::ByteVector::splat(simd, 0))
}

/// NaN stays NaN, and the bound wins between two zeros.
#[inline(always)]
fn at_least<S: Isa, V: SimdFloat<S>>(value: V, bound: V) -> V {
    value.simd_le(bound).select(bound, value)
}

#[inline(always)]
fn at_most<S: Isa, V: SimdFloat<S>>(value: V, bound: V) -> V {
    value.simd_ge(bound).select(bound, value)
}

#[inline(always)]
unsafe fn splat<S: Isa, V: SimdFloat<S>>(simd: S, element: *const u8) -> V {
    // SAFETY: the caller has an element there.
    V::splat(simd, unsafe {
        element.cast::<V::Element>().read_unaligned()
    })
}
