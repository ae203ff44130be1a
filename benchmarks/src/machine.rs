//! What the machine itself can do.

use crate::timing::time;
use fearless_simd::{Level, dispatch, prelude::*};
use std::hint::black_box;

/// The `f32` operations per second of one core that does nothing but multiply and add.
pub fn peak_flops() -> f64 {
    const STEPS: usize = 10_000;
    #[inline(always)]
    fn spin<S: Simd>(simd: S) -> usize {
        let mut sums = black_box([S::f32s::splat(simd, 1.0); 12]);
        let factor = black_box(S::f32s::splat(simd, 1e-9));
        for _ in 0..STEPS {
            for sum in &mut sums {
                *sum = factor.mul_add(factor, *sum);
            }
        }
        black_box(sums).len() * S::f32s::LEN * 2 * STEPS
    }
    let run = || dispatch!(Level::new(), simd => spin(simd));
    // A virtual core may share its vector units for a while.
    (0..10)
        .map(|_| run() as f64 / time(run))
        .fold(0.0, f64::max)
}

/// The seconds that all threads take just to read the inputs, and to write as many elements
/// as one of them has if `writes`.
pub fn stream(inputs: &[&[f32]], writes: bool) -> f64 {
    #[inline(always)]
    fn pass<S: Simd>(_: S, x: &[f32], y: &[f32], output: &mut [f32]) -> u32 {
        let pairs = x.iter().zip(y).map(|(x, y)| x.to_bits() | y.to_bits());
        if output.is_empty() {
            return pairs.fold(0, |all, bits| all ^ bits);
        }
        output
            .iter_mut()
            .zip(pairs)
            .for_each(|(output, bits)| *output = f32::from_bits(bits));
        0
    }
    let (x, y, threads) = (
        inputs[0],
        inputs[inputs.len() - 1],
        rayon::current_num_threads(),
    );
    let share = x.len() / threads;
    let outputs: Vec<_> = (0..threads)
        .map(|_| std::sync::Mutex::new(vec![1.0; if writes { share } else { 0 }]))
        .collect();
    let part = |index: usize| {
        let (range, output) = (
            index * share..(index + 1) * share,
            &mut outputs[index].lock().unwrap(),
        );
        dispatch!(Level::new(), simd => pass(simd, &x[range.clone()], &y[range], output))
    };
    // Each thread times its own share, while the others do theirs.
    rayon::broadcast(|thread| time(|| part(thread.index())))
        .into_iter()
        .fold(0.0, f64::max)
}
