//! The inner loops of the core's tile kernels, for one instruction set.
#![allow(unsafe_code)]

use crate::arch::{Int8Isa, load, store};
use crate::{gemm, math, rows, strips, sweep, winograd, words};
use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u16x8};
use std::marker::PhantomData;
use tensorplan_core::expression::ScalarOp;
use tensorplan_core::kernel::loops::{
    self, Chain, ImageLoops, Loops, MAX_LANES, Panel, Plain, Product, RowLoops,
};
use tensorplan_core::{DType, f16};

#[derive(Clone, Copy)]
pub struct Vectors<S>(PhantomData<S>);

/// What one instruction does, for either float type.
macro_rules! simple_math {
    ($op:expr, $x:expr, $libm:path) => {
        match $op {
            ScalarOp::Sqrt => $x.sqrt(),
            ScalarOp::Floor => $x.floor(),
            ScalarOp::Ceil => $x.ceil(),
            ScalarOp::Trunc => $x.trunc(),
            ScalarOp::Round => $x.round_ties_even(),
            _ => $libm($op, $x),
        }
    };
}

// SAFETY: every function runs under the token, which `is_available` has tested for.
unsafe impl<S: Int8Isa> Loops for Vectors<S> {
    const LANES: usize = MAX_LANES;
    const TILE_BYTES: usize = 4096;
    const BLOCK_BYTES: usize = S::BLOCK_BYTES;
    const PACKS_WEIGHTS: bool = true;
    const CHAINS: bool = true;
    const ROWS: Option<RowLoops> = Some(RowLoops {
        normalize: rows::normalize::<S>,
        exponentiate: rows::exponentiate::<S>,
    });
    const IMAGES: Option<ImageLoops> = Some(ImageLoops {
        multiply_words: words::multiply::<S>,
        sweep: sweep::sweep::<S>,
        evaluate: winograd::evaluate::<S>,
        interpolate: winograd::interpolate::<S>,
    });

    fn is_available() -> bool {
        S::detect().is_some()
    }

    #[inline(always)]
    unsafe fn vectorize<R>(work: impl FnOnce() -> R) -> R {
        // SAFETY: the caller's promise.
        unsafe { S::assume() }.vectorize(work)
    }

    /// The assembly also keeps LLVM from vectorising across chunks, which takes gathers.
    #[inline(always)]
    fn between_chunks(ahead: *const u8) {
        S::prefetch(ahead);
    }

    #[inline(always)]
    unsafe fn chain(dtype: DType, chain: &Chain<'_>) {
        // SAFETY: the caller's promise.
        unsafe {
            match dtype {
                DType::F32 => strips::run::<S, S::f32s>(S::assume(), chain),
                _ => strips::run::<S, S::f64s>(S::assume(), chain),
            }
        }
    }

    #[inline(always)]
    fn math_f32(op: ScalarOp, x: f32) -> f32 {
        match op {
            ScalarOp::Exp => math::exp(x),
            ScalarOp::Log => math::log(x),
            ScalarOp::Tanh => math::tanh(x),
            ScalarOp::Erf => math::erf(x),
            ScalarOp::Sin => math::sin(x),
            ScalarOp::Cos => math::cos(x),
            ScalarOp::Sigmoid => math::sigmoid(x),
            ScalarOp::Gelu => math::gelu(x),
            ScalarOp::Silu => x * math::sigmoid(x),
            _ => simple_math!(op, x, Plain::f32),
        }
    }

    #[inline(always)]
    fn math_f64(op: ScalarOp, x: f64) -> f64 {
        match op {
            ScalarOp::Exp => math::exp_f64(x),
            _ => simple_math!(op, x, Plain::f64),
        }
    }

    #[inline(always)]
    unsafe fn widen_f16(source: *const f16, target: *mut f32) {
        // SAFETY: a chunk is two runs of eight.
        unsafe {
            [0, 8].into_iter().for_each(
                #[inline(always)]
                |at| S::assume().widen_f16(source.add(at), target.add(at)),
            )
        }
    }

    #[inline(always)]
    unsafe fn narrow_f16(source: *const f32, target: *mut f16) {
        // SAFETY: a chunk is two runs of eight.
        unsafe {
            [0, 8].into_iter().for_each(
                #[inline(always)]
                |at| S::assume().narrow_f16(source.add(at), target.add(at)),
            )
        }
    }

    #[inline(always)]
    fn square_side(element_bytes: usize) -> usize {
        match element_bytes {
            1 | 2 => 16 / element_bytes,
            4 | 8 => S::u8s::LEN / element_bytes,
            _ => 1,
        }
    }

    #[inline(always)]
    unsafe fn transpose<T: Copy>(source: *const T, target: *mut T, pitches: [isize; 2]) {
        // SAFETY: each arm has vectors of as many elements as `square_side` gives.
        unsafe {
            let simd = S::assume();
            match size_of::<T>() {
                1 => transpose::<S, u8x16<S>>(simd, source.cast(), target.cast(), pitches),
                2 => transpose::<S, u16x8<S>>(simd, source.cast(), target.cast(), pitches),
                4 => transpose::<S, S::u32s>(simd, source.cast(), target.cast(), pitches),
                8 => transpose::<S, S::u64s>(simd, source.cast(), target.cast(), pitches),
                _ => target.write_unaligned(source.read_unaligned()),
            }
        }
    }

    fn panel(dtype: DType) -> Panel {
        let lanes = match dtype {
            DType::F32 => S::f32s::LEN,
            DType::F64 => S::f64s::LEN,
            _ => return Panel::generic::<Self>(),
        };
        Panel {
            lanes,
            width: S::TILE_VECTORS * lanes,
        }
    }

    #[inline(always)]
    fn finishes(dtype: DType) -> bool {
        matches!(dtype, DType::F32 | DType::F64)
    }

    unsafe fn multiply(dtype: DType, product: &Product<'_>) {
        // SAFETY: the caller's promise.
        unsafe {
            match dtype {
                DType::F32 => gemm::multiply::<S, S::f32s>(S::assume(), product),
                DType::F64 => gemm::multiply::<S, S::f64s>(S::assume(), product),
                _ => loops::multiply::<Self>(dtype, product),
            }
        }
    }
}

/// Interleaving the first half of the rows with the second, `log₂ n` times, transposes them.
#[inline(always)]
unsafe fn transpose<S: Simd, V: SimdBase<S>>(
    simd: S,
    source: *const V::Element,
    target: *mut V::Element,
    pitches: [isize; 2],
) {
    // SAFETY: the caller has a square of `V::LEN` rows on both sides.
    unsafe {
        let mut rows = [load::<S, V>(simd, source); MAX_LANES];
        for (index, row) in rows[..V::LEN].iter_mut().enumerate() {
            *row = load(simd, source.offset(index as isize * pitches[0]));
        }
        for _ in 0..V::LEN.ilog2() {
            let old = rows;
            for pair in 0..V::LEN / 2 {
                (rows[2 * pair], rows[2 * pair + 1]) = old[pair].interleave(old[pair + V::LEN / 2]);
            }
        }
        for (index, &row) in rows[..V::LEN].iter().enumerate() {
            store(row, target.offset(index as isize * pitches[1]));
        }
    }
}
