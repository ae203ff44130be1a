//! Products in less than `f32`'s precision, on request.

use tensorplan::{
    Array, AttentionOptions, DType, Interface, Options, Precision, Tensor, graph::Result,
};
use tensorplan_tests::{devices, functions};

#[track_caller]
fn assert_gives(
    precision: Precision,
    input: &Array,
    function: impl FnOnce(&Tensor) -> Result<Tensor>,
    expected: &[f32],
) {
    let program = functions::program(&[input.tensor_type()], |inputs| {
        Ok(vec![function(&inputs[0])?])
    })
    .unwrap();
    for device in devices::all() {
        let outputs = devices::run_with(
            &program,
            &device,
            Options {
                precision,
                ..Options::new(Interface::Host)
            },
            std::slice::from_ref(input),
        )
        .unwrap();
        assert_eq!(
            outputs[0].as_slice::<f32>().unwrap(),
            expected,
            "{precision:?} on {device}"
        );
    }
}

#[test]
fn factors_are_rounded_and_sums_are_not() {
    // f16 keeps the second term, and neither narrow type keeps the third.
    let (coarse, fine) = (2f32.powi(-9), 2f32.powi(-13));
    let input = Array::new(&[1.0 + coarse + fine, 512.0], &[1, 2]).unwrap();
    for (precision, kept) in [
        (Precision::F32, coarse + fine),
        (Precision::Tf32, coarse + fine),
        (Precision::F16, coarse),
        (Precision::Bf16, 0.0),
    ] {
        assert_gives(
            precision,
            &input,
            |x| x.matmul(&Tensor::new(&[1f32, 1.0], &[2, 1])?),
            &[513.0 + kept],
        );
        assert_gives(
            precision,
            &input,
            |x| {
                x.unsqueeze(0)?
                    .conv(&Tensor::new(&[1f32, 1.0], &[1, 1, 2])?, Default::default())
            },
            &[513.0 + kept],
        );
    }
}

#[test]
fn finite_weights_stay_finite() {
    let weights = Tensor::new(&[f32::MIN, 1e5, f32::INFINITY], &[1, 3]).unwrap();
    assert_gives(
        Precision::F16,
        &Array::new(&[1f32], &[1, 1]).unwrap(),
        |x| x.matmul(&weights),
        &[-65504.0, 65504.0, f32::INFINITY],
    );
}

#[test]
fn a_mask_of_the_least_float_keeps_its_meaning() {
    let input = Array::new(&[0f32, 0.0, f32::MIN, f32::MIN, 0.0, f32::MIN], &[3, 2]).unwrap();
    let attend = |mask: &Tensor| {
        let (queries, values) = (
            Tensor::zeros(DType::F32, [3, 1])?,
            Tensor::new(&[1f32, 3.0], &[2, 1])?,
        );
        queries.attention(
            &values,
            &values,
            AttentionOptions {
                mask: Some(mask),
                ..Default::default()
            },
        )
    };
    for precision in [Precision::F16, Precision::Bf16] {
        assert_gives(precision, &input, attend, &[2.0, 2.0, 1.0]);
    }
}
