//! The shortcuts of the hosts' int8 kernels, which small random layers seldom reach.

use fastrand::Rng;
use tensorplan::core::descriptor::{
    PoolKind, QuantizedAdd, QuantizedConv, QuantizedPool, QuantizedWideConv, Window,
};
use tensorplan::core::fixed_point::{Multiplier, OutputRange};
use tensorplan::{Array, DType, Device, Program, Tensor, graph};
use tensorplan_tests::devices;
use tensorplan_tests::int8_reference::{self as reference, Image};

fn array(image: &Image) -> Array {
    Array::new(&image.data, &image.shape).unwrap()
}

fn noise(random: &mut Rng, shape: [usize; 4]) -> Image {
    Image::from_fn(shape, |_| random.i8(..))
}

fn range(random: &mut Rng) -> OutputRange {
    let zero_point = random.i8(..);
    [
        OutputRange::full(i8::MIN),
        OutputRange::full(zero_point),
        OutputRange::new(zero_point, zero_point, 127),
    ][random.usize(..3)]
}

/// Runs a layer on every device.
fn check(
    story: &str,
    inputs: &[&Image],
    expected: &Image,
    layer: impl Fn(&[Tensor]) -> graph::Result<Tensor>,
) {
    let program = Program::trace(|program| {
        let declare = |(index, image): (usize, &&Image)| {
            program.input(&format!("x{index}"), DType::I8, image.shape)
        };
        let output = layer(
            &inputs
                .iter()
                .enumerate()
                .map(declare)
                .collect::<Result<Vec<_>, _>>()?,
        )?;
        program.output("y", &output);
        Ok(())
    });
    let (program, inputs) = (
        program.unwrap(),
        Vec::from_iter(inputs.iter().copied().map(array)),
    );
    for device in devices::all() {
        let outputs = devices::run(&program, &device, &inputs).unwrap();
        assert!(outputs[0] == array(expected), "on {device}: {story}");
    }
}

fn check_conv(
    conv: QuantizedConv,
    image: &Image,
    weights: &Image,
    bias: &[i32],
    multipliers: &[Multiplier],
) {
    let story = format!(
        "{conv:?} of {:?} by {:?}, {bias:?}, {multipliers:?}",
        image.shape, weights.shape
    );
    check(
        &story,
        &[image],
        &reference::conv(&conv, image, weights, bias, multipliers),
        |inputs| {
            let bias = Tensor::new(bias, &[bias.len()])?;
            inputs[0].quantized_conv(conv, &Tensor::constant(array(weights)), &bias, multipliers)
        },
    );
}

fn conv(random: &mut Rng, window: [Window; 2]) -> QuantizedConv {
    QuantizedConv {
        window,
        input_zero_point: random.i8(..),
        weight_zero_point: 0,
        output: range(random),
        residual: None,
    }
}

#[test]
fn adds_are_exact_for_every_pair_of_bytes() {
    let mut random = Rng::with_seed(0);
    let [left, right] = [1, 2].map(|axis| Image::from_fn([1, 256, 256, 1], |at| at[axis] as i8));
    for _ in 0..30 {
        // Powers of two make ties, which no linear function gets right.
        let mut scale = || {
            if random.bool() {
                0.5f32.powi(random.i32(0..3))
            } else {
                0.01 + random.f32()
            }
        };
        let [left_scale, right_scale, output_scale] = [scale(), scale(), scale()];
        let inputs = [left_scale, right_scale].map(|scale| (scale, random.i8(..)));
        let add = QuantizedAdd::new(inputs, output_scale, range(&mut random));
        check(
            &format!("{add:?}"),
            &[&left, &right],
            &reference::add(&add, [&left, &right]),
            |inputs| inputs[0].quantized_add(add, &inputs[1]),
        );
    }
}

#[test]
fn rescales_are_exact_around_every_kind_of_threshold() {
    let mut random = Rng::with_seed(0);
    let (image, weights) = (
        Image::from_fn([1, 256, 1, 1], |at| at[1] as i8),
        Image::from_fn([16, 1, 1, 1], |_| 1),
    );
    for round in 0..200 {
        let exponent = round % 36 - 31;
        let channel = |_| {
            let zeros = random.u32(..=30);
            let multiplier = Multiplier {
                mantissa: random.i32(1 << 30..) >> zeros << zeros,
                exponent,
            };
            // The sums pass through the point at which the result steps.
            let real = f64::from(multiplier.mantissa) * 2f64.powi(exponent - 31);
            let bias = (f64::from(random.i8(..) >> random.u8(..8)) + 0.5) / real;
            (multiplier, bias.clamp(-2e9, 2e9) as i32)
        };
        let (multipliers, bias): (Vec<_>, Vec<_>) = (0..16).map(channel).unzip();
        check_conv(
            conv(&mut random, [Window::of(1); 2]),
            &image,
            &weights,
            &bias,
            &multipliers,
        );
    }
}

#[test]
fn convolutions_of_many_bands_are_exact() {
    let mut random = Rng::with_seed(0);
    for _ in 0..24 {
        let shape = [
            random.usize(1..3),
            random.usize(20..50),
            4 * random.usize(1..12),
            8 * random.usize(1..10),
        ];
        let window = Window {
            stride: random.usize(1..3),
            dilation: 1 + random.usize(..4) / 3,
            ..Window::of(1 + 2 * random.usize(..3))
        };
        let (filters, depth) = if random.bool() {
            (shape[3], 1)
        } else {
            (random.usize(1..10), shape[3])
        };
        let weights = noise(&mut random, [filters, window.size, window.size, depth]);
        let multiplier = Multiplier::from_real(0.01 / ((window.size.pow(2) * depth) as f64).sqrt());
        let conv = conv(
            &mut random,
            [1, 2].map(|axis| window.padded_same(shape[axis]).unwrap()),
        );
        check_conv(
            conv,
            &noise(&mut random, shape),
            &weights,
            &vec![100; filters],
            &[multiplier],
        );
    }
}

#[test]
fn averages_of_large_windows_are_exact() {
    let mut random = Rng::with_seed(0);
    for side in [15, 16, 17, 40, 256] {
        // Each channel has its own level, and the first two are at the extremes.
        let level = |at: [usize; 4]| match at[3] {
            0 => i8::MIN,
            1 => i8::MAX,
            channel => random.i8(..).saturating_add(8 * channel as i8),
        };
        let image = Image::from_fn([1, side, side, 11], level);
        let pool = QuantizedPool {
            kind: PoolKind::Average,
            window: [Window::of(side); 2],
            output: OutputRange::full(0),
        };
        check(
            &format!("{pool:?}"),
            &[&image],
            &reference::pool(&pool, &image),
            |inputs| inputs[0].quantized_pool(pool),
        );
    }
}

#[test]
fn convolutions_of_16_bits_equal_the_portable_ones() {
    let mut random = Rng::with_seed(0);
    for round in 0..60 {
        let depth = if round % 10 == 0 {
            700
        } else {
            random.usize(1..12)
        };
        let (shape, filters) = (
            [
                random.usize(1..3),
                random.usize(7..10),
                random.usize(7..10),
                depth,
            ],
            random.usize(1..36),
        );
        let window = [(); 2].map(|()| Window {
            stride: random.usize(1..3),
            dilation: random.usize(1..4),
            padding: [random.usize(..4), random.usize(..4)],
            ..Window::of(random.usize(1..4))
        });
        // The longest sums are also the largest, and overflow 32 bits.
        let is_extreme = depth == 700;
        let weights = Image::from_fn([filters, window[0].size, window[1].size, depth], |_| {
            if is_extreme { i8::MIN } else { random.i8(..) }
        });
        let image = Vec::from_iter(
            (0..shape.iter().product()).map(|_| if is_extreme { i16::MIN } else { random.i16(..) }),
        );
        let bias = Vec::from_iter((0..filters).map(|_| random.i32(-99_999..99_999)));
        let bias_dtype = if is_extreme || random.bool() {
            DType::I64
        } else {
            DType::I32
        };
        let multipliers = Vec::from_iter(
            (0..[1, filters][round % 2])
                .map(|_| Multiplier::from_real(random.f64() / (depth.pow(2) + 500) as f64)),
        );
        let conv = QuantizedWideConv {
            window,
            bounds: [random.i16(..-999), i16::MAX],
        };
        let program = Program::trace(|program| {
            let (input, bias) = (
                program.input("x", DType::I16, shape)?,
                Tensor::new(&bias, &[filters])?.cast(bias_dtype)?,
            );
            program.output(
                "y",
                &input.quantized_wide_conv(
                    conv,
                    &Tensor::constant(array(&weights)),
                    &bias,
                    &multipliers,
                )?,
            );
            Ok(())
        });
        let (program, inputs) = (program.unwrap(), [Array::new(&image, &shape).unwrap()]);
        let expected = devices::run(&program, &Device::portable(), &inputs).unwrap();
        for device in devices::all() {
            assert!(
                devices::run(&program, &device, &inputs).unwrap()[0] == expected[0],
                "on {device}: {conv:?} of {shape:?}"
            );
        }
    }
}
