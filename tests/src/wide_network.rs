//! A network with layers large enough to be shared among threads.

use tensorplan::core::descriptor::{QuantizedConv, Window};
use tensorplan::core::fixed_point::{Multiplier, OutputRange};
use tensorplan::{Array, DType, FunctionBuilder, Program, Tensor};

/// The program, and an input for it.
pub fn wide_network() -> (Program, Array) {
    let (mut random, mut builder) = (fastrand::Rng::with_seed(0), FunctionBuilder::default());
    let mut data = |shape: [usize; 4]| {
        Array::new(
            &Vec::from_iter((0..shape.iter().product()).map(|_: usize| random.i8(-127..))),
            &shape,
        )
        .unwrap()
    };
    let input = data([1, 23, 19, 32]);
    let mut value = builder.input("x", DType::I8, input.shape()).unwrap();
    for (filters, size, stride, depth) in [
        (64, 3, 1, 32),
        (64, 3, 1, 1),
        (128, 3, 4, 64),
        (200, 3, 2, 128),
    ] {
        let window = Window {
            stride,
            padding: [1, 1],
            ..Window::of(size)
        };
        let conv = QuantizedConv {
            window: [window; 2],
            input_zero_point: 0,
            weight_zero_point: 0,
            output: OutputRange::full(0),
            residual: None,
        };
        let (weights, bias) = (
            data([filters, size, size, depth]),
            Array::zeros(DType::I32, &[filters]).unwrap(),
        );
        let multiplier = Multiplier::from_real(0.004 / (depth as f64).sqrt());
        value = value
            .quantized_conv(
                conv,
                &Tensor::constant(weights),
                &Tensor::constant(bias),
                &[multiplier],
            )
            .unwrap();
    }
    builder.output("y", &value);
    (builder.finish().unwrap().into(), input)
}
