//! Loops on tensors do not grow. This is a binary of its own, with one test, because the
//! count is over the whole process.

use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use std::alloc::System;
use tensorplan::{Device, Result};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// The most bytes that are live in each half of a loop, and the plans that it compiles.
fn integrate(reads_every_step: bool) -> Result<([usize; 2], usize)> {
    let device = Device::cpu()?;
    let (mut x, mut expected, mut peaks) = (device.tensor(&[1.0f64; 100], &[100])?, 1.0f64, [0; 2]);
    for step in 0..10_000 {
        let dt = 1e-4 + 1e-8 * step as f64;
        (x, expected) = (x.sub(x.sin()?.mul(dt))?, expected - expected.sin() * dt);
        if reads_every_step {
            x.to_array()?;
        }
        let stats = ALLOCATOR.stats();
        peaks[step / 5000] =
            peaks[step / 5000].max(stats.bytes_allocated - stats.bytes_deallocated);
    }
    assert!((x.to_vec::<f64>()?[99] - expected).abs() < 1e-12);
    Ok((peaks, device.compilations()))
}

#[test]
fn ten_thousand_steps_compile_once_and_keep_memory_flat() -> Result<()> {
    let ([early, late], compilations) = integrate(true)?;
    assert!(
        compilations == 1 && late <= early,
        "{compilations} plans; {early} bytes, then {late}"
    );
    // Steps that are not read are evaluated in batches, and the last batch is shorter.
    let ([early, late], compilations) = integrate(false)?;
    assert!(
        compilations <= 2 && late <= early,
        "{compilations} plans; {early} bytes, then {late}"
    );
    Ok(())
}
