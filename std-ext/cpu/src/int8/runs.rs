//! The loop of the kernels that work element by element.

use crate::arch::{Int8Isa, load, store};
use fearless_simd::prelude::*;

/// Runs of elements. Those of the left input are `left_pitch` apart, and the others `pitch`.
#[derive(Clone, Copy)]
pub struct Runs {
    pub left: *const i8,
    pub right: *const i8,
    /// It may equal an input, but not overlap one otherwise.
    pub output: *mut i8,
    pub count: usize,
    pub length: usize,
    pub left_pitch: usize,
    pub pitch: usize,
}

impl Runs {
    pub fn one(left: *const i8, right: *const i8, output: *mut i8, length: usize) -> Self {
        Self {
            left,
            right,
            output,
            count: 1,
            length,
            left_pitch: length,
            pitch: length,
        }
    }

    /// Gives `combine` a vector of each input at a time, and stores what it returns.
    #[inline(always)]
    pub unsafe fn combine<S: Int8Isa>(self, simd: S, combine: impl Fn(S::i8s, S::i8s) -> S::i8s) {
        let is_one = self.length == self.pitch && self.length == self.left_pitch;
        let (count, length) = if is_one {
            (1, self.count * self.length)
        } else {
            (self.count, self.length)
        };
        let (whole, rest) = (length - length % S::i8s::LEN, length % S::i8s::LEN);
        for run in 0..count {
            // SAFETY: the caller has these runs.
            unsafe {
                let left = self.left.add(run * self.left_pitch);
                let (right, output) = (
                    self.right.add(run * self.pitch),
                    self.output.add(run * self.pitch),
                );
                for at in (0..whole).step_by(S::i8s::LEN) {
                    store(
                        combine(load(simd, left.add(at)), load(simd, right.add(at))),
                        output.add(at),
                    );
                }
                if rest > 0 {
                    let result = combine(
                        simd.load_first(left.add(whole), rest),
                        simd.load_first(right.add(whole), rest),
                    );
                    simd.store_first(result, output.add(whole), rest);
                }
            }
        }
    }
}
