//! The instruction sets, and the kernels of each.

#[cfg(target_arch = "x86_64")]
use super::Isa;
use crate::int8;
#[cfg(target_arch = "x86_64")]
use fearless_simd::{Avx2, Avx512};
use std::marker::PhantomData;
use tensorplan_core::kernel::KernelEntry;

/// A family of vector instructions that kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InstructionSet {
    /// AVX-512 with VNNI, as in Ice Lake, Zen 4 and their successors.
    Avx512,
    /// AVX2 with FMA.
    Avx2,
    /// Whatever the build's target has: the portable kernels, on all threads.
    Baseline,
}

struct Kernels<S>(PhantomData<S>);

impl<S: super::Int8Isa> Kernels<S> {
    const ALL: &'static [KernelEntry] = &[
        KernelEntry::of::<int8::Depthwise<S>>(),
        KernelEntry::of::<int8::Conv<S>>(),
        KernelEntry::of::<int8::Add<S>>(),
        KernelEntry::of::<int8::Pool<S>>(),
    ];
}

impl InstructionSet {
    /// Every set, fastest first.
    pub const ALL: [Self; 3] = [Self::Avx512, Self::Avx2, Self::Baseline];

    /// The lower-case name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Avx512 => "avx512",
            Self::Avx2 => "avx2",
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

    pub(crate) fn kernels(self) -> &'static [KernelEntry] {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 if Avx512::detect().is_some() => Kernels::<Avx512>::ALL,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 if Avx2::detect().is_some() => Kernels::<Avx2>::ALL,
            _ => &[],
        }
    }
}
