//! Small inputs for the kinds of mistake that other runtimes have shipped.

use tensorplan::core::descriptor::{QuantizedConv, QuantizedSoftmax, Window};
use tensorplan::core::fixed_point::{Multiplier, OutputRange};
use tensorplan::{
    Array, AttentionOptions, ConvOptions, DType, FunctionBuilder, Interface, Options, Program,
    Tensor,
};
use tensorplan_tests::functions::check;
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

fn floats(elements: &[f32], shape: &[usize]) -> Array {
    Array::new(elements, shape).unwrap()
}

#[test]
fn a_transposed_convolution_pads_by_less_than_its_stride() {
    let inputs = [
        floats(&[1.0, 2.0], &[1, 1, 2]),
        floats(&[1.0, 2.0, 3.0, 4.0], &[1, 1, 4]),
    ];
    let options = ConvOptions {
        stride: &[2],
        padding: &[[1, 1]],
        ..Default::default()
    };
    check(
        "transposed",
        &inputs,
        |x| x[0].conv_transpose(&x[1], 1, options, &[]),
        &floats(&[2.0, 5.0, 8.0, 6.0], &[1, 1, 4]),
    );
}

#[test]
fn a_float_depth_multiplier_keeps_its_channels_apart() {
    let planes = |values: &[f32], shape| {
        floats(
            &Vec::from_iter(values.iter().flat_map(|&value| [value; 9])),
            shape,
        )
    };
    let inputs = [
        planes(&[1.0, 2.0], &[1, 2, 3, 3]),
        planes(&[1.0, 2.0, 3.0, 4.0], &[4, 1, 3, 3]),
    ];
    check(
        "groups",
        &inputs,
        |x| x[0].conv(&x[1], ConvOptions::default()),
        &floats(&[9.0, 18.0, 54.0, 72.0], &[1, 4, 1, 1]),
    );
}

#[test]
fn broadcasting_keeps_the_operands_in_order() {
    let inputs = [floats(&[5.0, 7.0], &[1, 2]), floats(&[1.0], &[1])];
    check(
        "left",
        &inputs,
        |x| &x[0] - &x[1],
        &floats(&[4.0, 6.0], &[1, 2]),
    );
    check(
        "right",
        &inputs,
        |x| &x[1] - &x[0],
        &floats(&[-4.0, -6.0], &[1, 2]),
    );
}

#[test]
fn a_product_of_one_column_gets_its_epilogue() {
    let inputs = [
        floats(&[1.0, 0.0, 0.0, 1.0], &[2, 2]),
        floats(&[1.0, 2.0], &[2, 1]),
        floats(&[-1.0], &[1]),
    ];
    check(
        "tanh",
        &inputs,
        |x| x[0].matmul(&x[1])?.add(&x[2])?.tanh(),
        &floats(&[0.0, 0.761594], &[2, 1]),
    );
}

#[test]
fn an_empty_product_is_zeros_but_must_still_fit() {
    let inputs = [floats(&[], &[2, 0]), floats(&[], &[0, 2])];
    check(
        "empty",
        &inputs,
        |x| x[0].matmul(&x[1]),
        &floats(&[0.0; 4], &[2, 2]),
    );
    check(
        "empty and constant",
        &inputs,
        |x| x[0].matmul(&Tensor::constant(inputs[1].clone()))?.add(1),
        &floats(&[1.0; 4], &[2, 2]),
    );
    assert!(
        Tensor::constant(inputs[0].clone())
            .matmul(&Tensor::ones(DType::F32, [1, 2]).unwrap())
            .is_err()
    );
}

#[test]
fn nan_wins_a_maximum() {
    let input = [floats(&[1.0, f32::NAN, 3.0], &[3])];
    check("max", &input, |x| x[0].max(0), &floats(&[f32::NAN], &[]));
    check(
        "argmax",
        &input,
        |x| x[0].argmax(0),
        &Array::new(&[1i64], &[]).unwrap(),
    );
}

#[test]
fn a_fully_masked_query_gives_zeros_but_a_plain_softmax_gives_nan() {
    let hidden = f32::NEG_INFINITY;
    let inputs = [
        floats(&[1.0; 2], &[1, 1, 2, 1]),
        floats(&[0.0, 0.0, hidden, hidden], &[2, 2]),
    ];
    let attend = |x: &Tensor, mask: &Tensor| {
        x.attention(
            x,
            x,
            AttentionOptions {
                mask: Some(mask),
                ..Default::default()
            },
        )
    };
    let result = |second| floats(&[1.0, second], &[1, 1, 2, 1]);
    check(
        "added mask",
        &inputs,
        |x| attend(&x[0], &x[1]),
        &result(0.0),
    );
    check(
        "boolean mask",
        &inputs,
        |x| attend(&x[0], &x[1].equal(0)?),
        &result(0.0),
    );
    check(
        "parts",
        &inputs,
        |x| {
            x[0].matmul(&x[0].transpose()?)?
                .add(&x[1])?
                .softmax(-1)?
                .matmul(&x[0])
        },
        &result(f32::NAN),
    );
}

#[test]
fn integer_division_and_remainders_have_their_signs() {
    let pair = |elements: [i32; 2]| Array::new(&elements, &[2]).unwrap();
    let inputs = [pair([-7, 7]), pair([2, -2]), pair([3, -3])];
    check("div", &inputs, |x| &x[0] / &x[1], &pair([-3, -3]));
    check("modulo", &inputs, |x| x[0].modulo(&x[2]), &pair([2, -2]));
    check("rem", &inputs, |x| &x[0] % &x[2], &pair([-1, 1]));
}

#[test]
fn the_tanh_form_of_gelu_does_not_overflow() {
    check(
        "gelu",
        &[floats(&[-14.0, 14.0], &[2])],
        |x| x[0].gelu_tanh(),
        &floats(&[0.0, 14.0], &[2]),
    );
}

#[test]
fn a_gather_reaches_past_two_gibibytes() {
    let mut table = Array::zeros(DType::U8, &[32769, 65536]).unwrap();
    let row = &mut table.bytes_mut()[32768 << 16..];
    row.iter_mut()
        .enumerate()
        .for_each(|(index, byte)| *byte = (index % 251) as u8);
    let expected = Array::new(row, &[1, 65536]).unwrap();
    check(
        "row",
        &[table, Array::new(&[32768], &[1]).unwrap()],
        |x| x[0].take(&x[1], 0),
        &expected,
    );
}

#[test]
fn a_floored_float_quotient_is_not_rounded_up_first() {
    let inputs = [
        floats(&[1.0, -7.5, 1.0], &[3]),
        floats(&[0.1, 2.0, 0.0], &[3]),
    ];
    check(
        "floor_div",
        &inputs,
        |x| x[0].floor_div(&x[1]),
        &floats(&[9.0, -4.0, f32::INFINITY], &[3]),
    );
}
