//! Small inputs for the kinds of mistake that other runtimes have shipped.

use tensorplan::core::descriptor::{QuantizedConv, QuantizedSoftmax, Window};
use tensorplan::core::fixed_point::{Multiplier, OutputRange};
use tensorplan::{Array, DType, FunctionBuilder, Interface, Options, Program, Tensor};
use tensorplan_tests::{cases, devices};

/// The same on every device, with fusion and without.
fn evaluate(input: Array, function: impl FnOnce(&Tensor) -> Tensor) -> Array {
    let mut builder = FunctionBuilder::default();
    let result = function(&builder.input("x", input.dtype(), input.shape()).unwrap());
    builder.output("y", &result);
    let (program, mut results) = (Program::from(builder.finish().unwrap()), Vec::new());
    for (device, fuse) in devices::all()
        .iter()
        .flat_map(|device| [(device, true), (device, false)])
    {
        let options = Options {
            fuse,
            ..Options::new(Interface::Host)
        };
        results.extend(
            devices::run_with(&program, device, options, std::slice::from_ref(&input)).unwrap(),
        );
    }
    assert!(results.iter().all(|result| *result == results[0]));
    results.remove(0)
}

fn convolve(
    image: (&[i8], [usize; 4]),
    weights: (&[i8], [usize; 4]),
    window: [Window; 2],
    scales: &[f64],
) -> Vec<i8> {
    let conv = QuantizedConv {
        window,
        input_zero_point: 0,
        weight_zero_point: 0,
        output: OutputRange::full(0),
        residual: None,
    };
    let bias = Tensor::constant(Array::zeros(DType::I32, &weights.1[..1]).unwrap());
    let weights = Tensor::constant(Array::new(weights.0, &weights.1).unwrap());
    let multipliers: Vec<_> = scales.iter().copied().map(Multiplier::from_real).collect();
    let result = evaluate(Array::new(image.0, &image.1).unwrap(), |x| {
        x.quantized_conv(conv, &weights, &bias, &multipliers)
            .unwrap()
    });
    result.as_slice().unwrap().to_vec()
}

fn fully_connected(input: &[i8], weights: &[i8], scales: &[f64]) -> Vec<i8> {
    let depth = input.len();
    convolve(
        (input, [1, 1, 1, depth]),
        (weights, [weights.len() / depth, 1, 1, depth]),
        [Window::of(1); 2],
        scales,
    )
}

#[test]
fn requantising_rounds_twice() {
    assert_eq!(fully_connected(&[5], &[1], &[0.25]), [2]);
}

#[test]
fn a_fully_connected_layer_scales_each_channel() {
    assert_eq!(fully_connected(&[4], &[2, 2], &[1.0, 0.5]), [8, 4]);
}

#[test]
fn vector_tails_are_summed() {
    let weights = [[1; 9], [1, -1, 1, -1, 1, -1, 1, -1, 1]].concat();
    assert_eq!(
        fully_connected(&[1, 2, 3, 4, 5, 6, 7, 8, 9], &weights, &[1.0]),
        [45, 5]
    );
}

#[test]
fn odd_same_padding_goes_at_the_end() {
    let window = [4, 3].map(|length| {
        Window {
            stride: 2,
            ..Window::of(3)
        }
        .padded_same(length)
        .unwrap()
    });
    assert_eq!(
        convolve(
            (&[1; 12], [1, 4, 3, 1]),
            (&[1; 9], [1, 3, 3, 1]),
            window,
            &[1.0]
        ),
        [6, 6, 4, 4]
    );
}

#[test]
fn a_depth_multiplier_keeps_filters_with_their_channel() {
    let (image, weights) = (
        [[1, 2]; 9].concat(),
        [[1; 9], [2; 9], [3; 9], [4; 9]].concat(),
    );
    assert_eq!(
        convolve(
            (&image, [1, 3, 3, 2]),
            (&weights, [4, 3, 3, 1]),
            [Window::of(3); 2],
            &[1.0]
        ),
        [9, 18, 54, 72]
    );
}

#[test]
fn a_long_int8_softmax_does_not_overflow() {
    for length in [1024, 4096, 10_000] {
        let softmax = |x: &Tensor| {
            x.quantized_softmax(QuantizedSoftmax::new(1.0, 1.0), DType::I8)
                .unwrap()
        };
        let result = evaluate(Array::zeros(DType::I8, &[length]).unwrap(), softmax);
        assert_eq!(result.as_slice::<i8>().unwrap(), vec![-128; length]);
    }
}

#[test]
fn model_bytes_may_lie_at_any_offset() {
    let case = cases::digits();
    let model = std::fs::read(case.model()).unwrap();
    for offset in 1..16 {
        let shifted = [&vec![0; offset], &model[..]].concat();
        let program = Program::from_bytes(&shifted[offset..]).unwrap();
        assert_eq!(
            devices::run(&program, &tensorplan::Device::portable(), &case.inputs()).unwrap(),
            case.outputs()
        );
    }
}
