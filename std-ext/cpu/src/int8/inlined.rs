//! The core's kernels whose plain loops the compiler vectorises, compiled for wider registers.

use crate::arch::Isa;
use bytemuck::{CheckedBitPattern, NoUninit};
use std::{marker::PhantomData, ops::Range};
use tensorplan_core::Result;
use tensorplan_core::kernel::{Call, Kernel, Needs, Problem, Room, int8};

macro_rules! inlined {
    ($($name:ident),*) => {$(
        pub type $name<S> = Inlined<S, int8::$name>;

        impl Inline for int8::$name {
            const HOST_PATH: &'static str = concat!("tensorplan_cpu::int8::", stringify!($name));

            #[inline(always)]
            unsafe fn run_here(&self, call: &Call<'_>, range: Range<usize>) {
                // SAFETY: the same contract.
                unsafe { self.run_inline(call, range) }
            }
        }
    )*};
}

inlined!(Binary, Resize, Sum, WidePool);

pub trait Inline: Kernel {
    const HOST_PATH: &'static str;

    /// [`Kernel::run`], inside its caller.
    unsafe fn run_here(&self, call: &Call<'_>, range: Range<usize>);
}

/// As `On`, for a header that not every bit pattern makes.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Inlined<S, K>(K, PhantomData<S>);

// SAFETY: it is a `K` and nothing else; the marker is not a token.
unsafe impl<S: Isa, K: Inline> NoUninit for Inlined<S, K> {}

// SAFETY: as for `NoUninit`.
unsafe impl<S: Isa, K: Inline> CheckedBitPattern for Inlined<S, K> {
    type Bits = K::Bits;

    fn is_valid_bit_pattern(bits: &K::Bits) -> bool {
        K::is_valid_bit_pattern(bits)
    }
}

// SAFETY: it touches what the core's kernel does, and `accepts` proves the instruction set.
unsafe impl<S: Isa, K: Inline> Kernel for Inlined<S, K> {
    const PATH: &'static str = K::HOST_PATH;
    const PACKED_ALIGNMENT: usize = K::PACKED_ALIGNMENT;

    fn select(problem: &Problem<'_>) -> Option<Self> {
        K::select(problem).map(|kernel| Self(kernel, PhantomData))
    }

    fn needs(&self) -> Needs {
        let needs = self.0.needs();
        Needs {
            cost: needs.cost / 8,
            ..needs
        }
    }

    fn pack(&mut self, problem: &Problem<'_>, values: &[&[u8]], packed: &mut [u8]) {
        self.0.pack(problem, values, packed);
    }

    fn accepts(&self, packed: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        S::detect().is_some() && self.0.accepts(packed, inputs, outputs)
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        // SAFETY: the same contract, and the header was accepted on this processor.
        unsafe {
            S::assume().vectorize(
                #[inline(always)]
                || self.0.run_here(call, range),
            )
        };
        Ok(())
    }
}
