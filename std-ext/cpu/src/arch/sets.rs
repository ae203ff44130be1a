//! The instruction sets, and the kernels of each.

use super::Int8Isa;
use crate::int8;
use crate::loops::Vectors;
use tensorplan_core::kernel::{KernelEntry, tile};

/// A family of vector instructions that kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InstructionSet {
    /// AVX-512 with VNNI, as in Ice Lake, Zen 4 and their successors.
    Avx512,
    /// AVX2 with FMA.
    Avx2,
    /// The vectors of every 64-bit Arm processor.
    Neon,
    /// Whatever the build's target has: the portable kernels, on all threads.
    Baseline,
}

/// The kernels of an instruction set; none if this processor lacks it.
fn kernels_of<S: Int8Isa>() -> &'static [KernelEntry] {
    let kernels: &[_; 23] = const {
        &joined(&[
            &tile::image_kernels::<Vectors<S>>(),
            &tile::kernels::<Vectors<S>>(),
            &[
                KernelEntry::of::<int8::Dense<S>>(),
                KernelEntry::of::<int8::Depthwise<S>>(),
                KernelEntry::of::<int8::Conv<S>>(),
                KernelEntry::of::<int8::Add<S>>(),
                KernelEntry::of::<int8::Pool<S>>(),
                KernelEntry::of::<int8::Lookup<S>>(),
                KernelEntry::of::<int8::WideConv<S>>(),
                KernelEntry::of::<int8::Binary<S>>(),
                KernelEntry::of::<int8::Resize<S>>(),
                KernelEntry::of::<int8::Sum<S>>(),
                KernelEntry::of::<int8::WidePool<S>>(),
            ],
        ])
    };
    if S::detect().is_some() { kernels } else { &[] }
}

const fn joined<const N: usize>(mut lists: &[&[KernelEntry]]) -> [KernelEntry; N] {
    let (mut all, mut count) = ([lists[0][0]; N], 0);
    while let [list, rest @ ..] = lists {
        all.split_at_mut(count)
            .1
            .split_at_mut(list.len())
            .0
            .copy_from_slice(list);
        (lists, count) = (rest, count + list.len());
    }
    all
}

impl InstructionSet {
    /// Every set, fastest first.
    pub const ALL: [Self; 4] = [Self::Avx512, Self::Avx2, Self::Neon, Self::Baseline];

    /// The lower-case name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Avx512 => "avx512",
            Self::Avx2 => "avx2",
            Self::Neon => "neon",
            Self::Baseline => "baseline",
        }
    }

    /// The fastest set that this processor has.
    pub fn best() -> Self {
        Self::ALL
            .into_iter()
            .find(|set| set.is_available())
            .unwrap_or(Self::Baseline)
    }

    /// Whether this processor has it.
    pub fn is_available(self) -> bool {
        self == Self::Baseline || !self.kernels().is_empty()
    }

    // Out of line, so that the kernels are compiled once, in this crate.
    #[inline(never)]
    pub(crate) fn kernels(self) -> &'static [KernelEntry] {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => kernels_of::<fearless_simd::Avx512>(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => kernels_of::<fearless_simd::Avx2>(),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => kernels_of::<fearless_simd::Neon>(),
            _ => &[],
        }
    }
}
