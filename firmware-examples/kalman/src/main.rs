//! A Kalman filter on a Cortex-M4, from descriptors and fixed buffers: no heap, and no compiler.
#![no_std]
#![no_main]

use semihosting::process::exit;
use tensorplan_core::backend::{Backend, KernelBackend};
use tensorplan_core::descriptor::{Descriptor, Gemm};
use tensorplan_core::expression::{Family, Usage};
use tensorplan_core::kernel::Trimmed;
use tensorplan_core::tensor::{FixedTensor, View};
use tensorplan_core::{DType, Result};
use {cortex_m as _, defmt_semihosting as _};

type Matrix = FixedTensor<f32, 4, 2>;

/// Only the code for products of `f32` is linked.
const USAGE: Usage = Usage::NONE.with_family(Family::Gemm).with_dtype(DType::F32);
const BACKEND: KernelBackend<Trimmed<{ USAGE.ops }, { USAGE.dtypes }, { USAGE.families }>, 2, 3> =
    KernelBackend(Trimmed);

const SECONDS_PER_STEP: f32 = 0.1;
const SENSOR_VARIANCE: f32 = 0.04;

/// `alpha · left · right + addend`.
fn multiply_add(
    alpha: f32,
    [left, right]: [View<'_, f32, 2>; 2],
    mut addend: Matrix,
) -> Result<Matrix> {
    let plan = BACKEND.plan(
        &mut (),
        &Descriptor::Gemm(Gemm::PLAIN),
        &[left.layout(), right.layout(), addend.layout()],
    )?;
    let (inputs, workspace) = ([left.as_input(), right.as_input()], &mut [0; 1024]);
    BACKEND.execute(
        &mut (),
        &plan,
        alpha.into(),
        &inputs,
        1.into(),
        &mut [addend.as_output()],
        workspace,
    )?;
    Ok(addend)
}

fn multiply(factors: [View<'_, f32, 2>; 2]) -> Result<Matrix> {
    multiply_add(
        1.0,
        factors,
        Matrix::zeros(&[
            factors[0].layout().shape()[0],
            factors[1].layout().shape()[1],
        ])?,
    )
}

/// Estimates the position and the speed from noisy positions.
fn track(positions: impl Iterator<Item = f32>) -> Result<Matrix> {
    let motion = View::new(&[1.0, SECONDS_PER_STEP, 0.0, 1.0], &[2, 2])?;
    let sensor = View::new(&[1.0, 0.0], &[1, 2])?;
    let drift = Matrix::from_slice(&[1e-6, 0.0, 0.0, 1e-5], &[2, 2])?;
    let mut state = Matrix::zeros(&[2, 1])?;
    let mut covariance = Matrix::from_slice(&[10.0, 0.0, 0.0, 10.0], &[2, 2])?;
    for position in positions {
        // x ← F·x, and P ← F·P·Fᵀ + Q
        state = multiply([motion, state.view()])?;
        let moved = multiply([motion, covariance.view()])?;
        covariance = multiply_add(1.0, [moved.view(), motion.permute(&[1, 0])?], drift.clone())?;

        // With G = P·Hᵀ and s = H·G + R: x ← x + G·(z − H·x) / s, and P ← P − G·Gᵀ / s
        let gain = multiply([covariance.view(), sensor.permute(&[1, 0])?])?;
        let variance = multiply([sensor, gain.view()])?.as_slice()[0] + SENSOR_VARIANCE;
        let surprise = multiply_add(
            -1.0,
            [sensor, state.view()],
            Matrix::from_slice(&[position], &[1, 1])?,
        )?;
        state = multiply_add(variance.recip(), [gain.view(), surprise.view()], state)?;
        covariance = multiply_add(
            -variance.recip(),
            [gain.view(), gain.view().permute(&[1, 0])?],
            covariance,
        )?;
    }
    Ok(state)
}

#[cortex_m_rt::entry]
fn main() -> ! {
    let noise = [0.21, -0.13, 0.02, -0.3, 0.2].into_iter().cycle();
    let positions = (0..100u8)
        .zip(noise)
        .map(|(step, noise)| 2.0 * SECONDS_PER_STEP * f32::from(step) + noise);
    let speed = defmt::unwrap!(track(positions)).as_slice()[1];
    let tenths = (10.0 * speed + 0.5) as i32;
    defmt::info!("the speed is {}.{} m/s", tenths / 10, tenths % 10);
    exit(0)
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    defmt::error!("{}", info);
    exit(1)
}
