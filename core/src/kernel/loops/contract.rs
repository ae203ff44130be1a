//! What a backend provides to the tile kernels.

use super::{Chain, ImageLoops, Panel, Product, RowLoops, product, real};
use crate::expression::{ScalarOp, Usage};
use crate::{DType, f16};

/// The most lanes of a chunk.
pub const MAX_LANES: usize = 16;

/// The inner loops of one backend. The defaults are portable.
///
/// # Safety
///
/// The functions must stay within the memory that they are given, and must be safe to
/// execute whenever [`Self::is_available`] is true.
pub unsafe trait Loops: Copy + 'static {
    /// The operations and dtypes that code is generated for.
    const USAGE: Usage = Usage::ALL;
    /// The elements that loops take at a time: a power of two, up to [`MAX_LANES`].
    const LANES: usize = 1;
    /// The bytes of one value of an expression, for one tile.
    const TILE_BYTES: usize = 256;
    /// The bytes of the block of a right factor that is packed at a time.
    const BLOCK_BYTES: usize = 1024;
    /// Whether a constant right factor is packed when the plan is compiled.
    const PACKS_WEIGHTS: bool = false;
    /// Whether float arithmetic stays in registers, through [`Self::chain`].
    const CHAINS: bool = false;
    /// Quicker loops along rows of `f32`.
    const ROWS: Option<RowLoops> = None;
    /// The loops for images with their channels last. They need [`Self::finishes`] for `f32`.
    const IMAGES: Option<ImageLoops> = None;

    /// Whether this machine has the instructions.
    fn is_available() -> bool {
        true
    }

    /// Calls `work`, compiled for the backend's instructions.
    ///
    /// # Safety
    ///
    /// The loops must be available.
    #[inline(always)]
    unsafe fn vectorize<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    /// Called once for each chunk of a loop. `ahead` is any address that will be needed soon.
    #[inline(always)]
    fn between_chunks(_ahead: *const u8) {}

    /// Runs a chain of `f32` or `f64`, if [`Self::CHAINS`].
    ///
    /// # Safety
    ///
    /// The loops must be available, and each operand must hold the tile.
    #[inline(always)]
    unsafe fn chain(_dtype: DType, _chain: &Chain<'_>) {}

    /// A function of one float. `op` is a constant wherever this is inlined.
    #[inline(always)]
    fn math_f32(op: ScalarOp, x: f32) -> f32 {
        real::libm_f32(op, x)
    }

    /// As [`Self::math_f32`].
    #[inline(always)]
    fn math_f64(op: ScalarOp, x: f64) -> f64 {
        real::libm_f64(op, x)
    }

    /// Converts one chunk.
    ///
    /// # Safety
    ///
    /// The loops must be available, and both pointers valid for a chunk.
    #[inline(always)]
    unsafe fn widen_f16(source: *const f16, target: *mut f32) {
        // SAFETY: the caller's promise.
        (0..Self::LANES)
            .for_each(|lane| unsafe { *target.add(lane) = (*source.add(lane)).to_f32() });
    }

    /// The inverse of [`Self::widen_f16`].
    ///
    /// # Safety
    ///
    /// As for that.
    #[inline(always)]
    unsafe fn narrow_f16(source: *const f32, target: *mut f16) {
        // SAFETY: the caller's promise.
        (0..Self::LANES)
            .for_each(|lane| unsafe { *target.add(lane) = f16::from_f32(*source.add(lane)) });
    }

    /// The side of the squares that [`Self::transpose`] takes, for elements of this size.
    #[inline(always)]
    fn square_side(_element_bytes: usize) -> usize {
        1
    }

    /// Transposes one square, whose rows are `pitches` elements apart.
    ///
    /// # Safety
    ///
    /// The loops must be available, and both pointers valid for a square.
    #[inline(always)]
    unsafe fn transpose<T: Copy>(source: *const T, target: *mut T, _pitches: [isize; 2]) {
        // SAFETY: the caller's promise, for a square of one.
        unsafe { target.write_unaligned(source.read_unaligned()) }
    }

    /// The shape of the right factor that [`Self::multiply`] takes.
    fn panel(_dtype: DType) -> Panel {
        Panel::generic::<Self>()
    }

    /// Whether [`Self::multiply`] takes any number of columns, offsets and a finish.
    #[inline(always)]
    fn finishes(_dtype: DType) -> bool {
        false
    }

    /// A matrix product of an [accumulator](crate::descriptor::accumulator) dtype.
    ///
    /// # Safety
    ///
    /// The loops must be available, and `product` valid as it describes.
    unsafe fn multiply(dtype: DType, product: &Product<'_>) {
        // SAFETY: the caller's promise.
        unsafe { product::multiply::<Self>(dtype, product) }
    }
}

/// Scalar loops over `libm`, for the operations and dtypes of a [`Usage`].
#[derive(Clone, Copy, Debug)]
pub struct Plain<const OPS: u64 = { u64::MAX }, const DTYPES: u32 = { u32::MAX }>;

// SAFETY: the defaults run anywhere.
unsafe impl<const OPS: u64, const DTYPES: u32> Loops for Plain<OPS, DTYPES> {
    const USAGE: Usage = Usage {
        ops: OPS,
        dtypes: DTYPES,
        ..Usage::ALL
    };
}

impl Plain {
    /// `libm`'s function, for a backend that has no better one.
    #[inline(always)]
    pub fn f32(op: ScalarOp, x: f32) -> f32 {
        real::libm_f32(op, x)
    }

    /// As [`Self::f32`].
    #[inline(always)]
    pub fn f64(op: ScalarOp, x: f64) -> f64 {
        real::libm_f64(op, x)
    }
}
