//! The error bounds of `docs/numerics.md`, against double precision.

use tensorplan::core::expression::ScalarOp;
use tensorplan::{Device, Tensor, graph::Result};
use tensorplan_tests::{devices, reference};

type Function = fn(&Tensor) -> Result<Tensor>;

/// Each function, with its bound in units in the last place and its absolute allowance.
const BOUNDS: [(ScalarOp, Function, f64, f64); 9] = [
    (ScalarOp::Exp, Tensor::exp, 1.5, 0.0),
    (ScalarOp::Log, Tensor::log, 1.5, 0.0),
    (ScalarOp::Sin, Tensor::sin, 1.0, 0.0),
    (ScalarOp::Cos, Tensor::cos, 1.0, 0.0),
    (ScalarOp::Tanh, Tensor::tanh, 3.0, 0.0),
    (ScalarOp::Erf, Tensor::erf, 2.0, 0.0),
    (ScalarOp::Sigmoid, Tensor::sigmoid, 3.0, 1e-38),
    (ScalarOp::Silu, Tensor::silu, 4.0, 1e-36),
    (ScalarOp::Gelu, Tensor::gelu, 4.0, 1e-7),
];

#[test]
fn single_precision_functions_keep_their_bounds_over_all_floats() -> Result<()> {
    let step = (8191 / tensorplan_tests::rounds(1)) as usize | 1;
    let inputs: Vec<f32> = (0..=u32::MAX)
        .step_by(step)
        .map(f32::from_bits)
        .chain([f32::INFINITY, f32::NEG_INFINITY, -0.0])
        .collect();
    for (name, cpu) in devices::cpus() {
        let x = Device::from(cpu).tensor(&inputs, &[inputs.len()])?;
        for (op, function, bound, allowance) in BOUNDS {
            let error = |(&x, got): (&f32, f32)| {
                let exact = reference::real(op, x.into(), 0.0);
                let (nearest, distance) = ((exact as f32).abs(), (f64::from(got) - exact).abs());
                let is_right =
                    got == exact as f32 || got.is_nan() && exact.is_nan() || distance <= allowance;
                (
                    if is_right {
                        0.0
                    } else {
                        (distance / f64::from(nearest.next_up() - nearest)).min(f64::MAX)
                    },
                    x,
                )
            };
            let (worst, at) = inputs
                .iter()
                .zip(function(&x)?.to_vec()?)
                .map(error)
                .max_by(|a, b| a.0.total_cmp(&b.0))
                .unwrap();
            assert!(
                worst <= bound,
                "{op:?} on {name} is {worst} units off at {at}"
            );
        }
    }
    Ok(())
}

#[test]
fn the_double_precision_exponential_is_within_two_units() -> Result<()> {
    let inputs: Vec<f64> = (-75_000..72_000)
        .map(|step| f64::from(step) / 100.0)
        .collect();
    for (name, cpu) in devices::cpus() {
        for (x, got) in inputs.iter().zip(
            Device::from(cpu)
                .tensor(&inputs, &[inputs.len()])?
                .exp()?
                .to_vec::<f64>()?,
        ) {
            assert!(
                got.to_bits().abs_diff(x.exp().to_bits()) <= 2,
                "on {name} at {x}"
            );
        }
    }
    Ok(())
}
