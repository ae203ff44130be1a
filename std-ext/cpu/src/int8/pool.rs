//! Pools.

use crate::arch::{Isa, On};
use std::ops::Range;
use tensorplan_core::Result;
use tensorplan_core::kernel::{Call, Kernel, Needs, Problem, Room, int8};

/// The core's kernel, compiled for wider registers.
pub type Pool<S> = On<S, int8::Pool>;

// SAFETY: it touches what the core's kernel does, and `accepts` proves the instruction set.
unsafe impl<S: Isa> Kernel for Pool<S> {
    const PATH: &'static str = "tensorplan_cpu::int8::Pool";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        int8::Pool::select(problem).map(Self::new)
    }

    fn needs(&self) -> Needs {
        let needs = self.0.needs();
        Needs {
            cost: needs.cost / 8,
            ..needs
        }
    }

    fn accepts(&self, packed: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        S::detect().is_some() && self.0.accepts(packed, inputs, outputs)
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        // SAFETY: the same contract, and the header was accepted on this processor.
        unsafe {
            S::assume().vectorize(
                #[inline(always)]
                || self.0.run_wide::<32>(call, range),
            )
        };
        Ok(())
    }
}
