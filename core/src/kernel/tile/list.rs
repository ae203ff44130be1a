//! The tile kernels by name.

use super::walk::Tiled;
use super::{attention, conv, gemm, image, indexing, map, normalize, pool, reduce};
use crate::kernel::KernelEntry;
use crate::kernel::loops::Loops;

/// Maps and copies.
pub type Map<L> = Tiled<L, map::Map>;
/// Reductions and scans.
pub type Reduce<L> = Tiled<L, reduce::Reduce>;
/// Softmax and the norms.
pub type Normalize<L> = Tiled<L, normalize::Normalize>;
/// Matrix products.
pub type Gemm<L> = Tiled<L, gemm::Gemm>;
/// Convolutions.
pub type Conv<L> = Tiled<L, conv::Conv>;
/// Pools.
pub type Pool<L> = Tiled<L, pool::Pool>;
/// Attention.
pub type Attention<L> = Tiled<L, attention::Attention>;
/// Gathers and scatters.
pub type Indexing<L> = Tiled<L, indexing::Indexing>;

/// Depthwise convolutions and pools, with channels last.
pub type Sweep<L> = Tiled<L, image::Sweep>;
/// 3×3 convolutions by Winograd's method, with channels last.
pub type Winograd<L> = Tiled<L, image::Winograd>;
/// Other convolutions with channels last.
pub type Direct<L> = Tiled<L, image::Direct>;

/// The kernels that need [`Loops::IMAGES`]. They take only some problems, and are preferred.
pub const fn image_kernels<L: Loops>() -> [KernelEntry; 3] {
    [
        KernelEntry::of::<Sweep<L>>(),
        KernelEntry::of::<Winograd<L>>(),
        KernelEntry::of::<Direct<L>>(),
    ]
}

/// Every general tile kernel with the loops `L`, in the order of [`Family`](crate::expression::Family).
pub const fn kernels<L: Loops>() -> [KernelEntry; 9] {
    [
        KernelEntry::of::<Map<L>>(),
        KernelEntry::of::<Reduce<L>>(),
        KernelEntry::of::<Normalize<L>>(),
        KernelEntry::of::<Gemm<L>>(),
        KernelEntry::of::<Conv<L>>(),
        KernelEntry::of::<Pool<L>>(),
        KernelEntry::of::<Attention<L>>(),
        KernelEntry::of::<Indexing<L>>(),
        KernelEntry::of::<super::Sort<L>>(),
    ]
}
