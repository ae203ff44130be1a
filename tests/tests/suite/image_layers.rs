//! Layers with constant weights, which hosts run with channels last.
//!
//! The reference is the same layer in `f64` on the general kernels, with its weights as an input.

use fastrand::Rng;
use std::collections::BTreeSet;
use tensorplan::DType::{self, BF16, F16, F32, F64};
use tensorplan::graph::Result;
use tensorplan::{
    Array, Bindings, ConvOptions, Device, Interface, Options, Pooling, Program, Random, Tensor,
};
use tensorplan_tests::{devices, functions, rounds};

#[derive(Debug)]
enum Kind {
    Conv,
    Transposed { groups: usize },
    Pool(Pooling),
}

#[derive(Debug)]
struct Layer {
    kind: Kind,
    input: Vec<usize>,
    weights: Vec<usize>,
    stride: Vec<usize>,
    dilation: Vec<usize>,
    padding: Vec<[usize; 2]>,
    has_channels_last: bool,
    epilogue: usize,
}

impl Layer {
    fn random(random: &mut Rng) -> Self {
        let (shape, rank) = (random.usize(..6), random.usize(..3).clamp(1, 2));
        let is_3x3 = shape == 0;
        let rank = if is_3x3 { 2 } else { rank };
        let mut each = |most: usize, plain: usize| {
            Vec::from_iter((0..rank).map(|_| {
                if is_3x3 {
                    plain
                } else {
                    random.usize(1..=most)
                }
            }))
        };
        let (taps, stride, dilation) = (each(4, 3), each(3, 1), each(2, 1));
        let [groups, channels, filters] = match shape {
            0 => [1, random.usize(8..40), random.usize(8..80)],
            1 | 2 => [random.usize(2..90), 1, 1],
            _ => [random.usize(1..3), random.usize(1..20), random.usize(1..80)],
        };
        let (kind, leading) = match shape {
            1 => (
                Kind::Pool(
                    [Pooling::Max, Pooling::Average, Pooling::PaddedAverage][random.usize(..3)],
                ),
                [1, 1],
            ),
            3 => (Kind::Transposed { groups }, [groups * channels, filters]),
            _ => (Kind::Conv, [groups * filters, channels]),
        };
        let batch = random.usize(1..3);
        Self {
            kind,
            input: [batch, groups * channels]
                .into_iter()
                .chain((0..rank).map(|_| random.usize(7..[150, 18][rank - 1])))
                .collect(),
            weights: [&leading, &taps[..]].concat(),
            padding: taps
                .iter()
                .map(|&size| [(); 2].map(|()| random.usize(..size)))
                .collect(),
            stride,
            dilation,
            has_channels_last: random.bool(),
            epilogue: random.usize(..6),
        }
    }

    /// The shape in which the input is stored.
    fn stored_input(&self) -> Vec<usize> {
        let mut shape = self.input.clone();
        shape[1..].rotate_left(self.has_channels_last.into());
        shape
    }

    fn apply(&self, input: &Tensor, weights: &Tensor) -> Result<Tensor> {
        let options = ConvOptions {
            stride: &self.stride,
            padding: &self.padding,
            dilation: &self.dilation,
        };
        let axis = if self.has_channels_last { -1 } else { 1 };
        let input = input.move_axis(axis, 1)?;
        let sums = match self.kind {
            Kind::Conv => input.conv(weights, options),
            Kind::Transposed { groups } => input.conv_transpose(weights, groups, options, &[]),
            Kind::Pool(pooling) => input.pool(pooling, &self.weights[2..], options),
        }?
        .move_axis(1, axis)?;
        let ramp = |axis| sums.indices(axis)?.rem(5)?.sub(2)?.cast(sums.dtype());
        match self.epilogue {
            0 => Ok(sums),
            // The bound is high, because the tolerance follows the largest result.
            1 => sums.add(ramp(axis))?.clamp(0, 40),
            2 => sums
                .add(ramp(axis))?
                .add(ramp(axis)?.mul(ramp(-2))?.cumsum(axis))?
                .relu(),
            3 => sums.add(ramp(axis))?.hard_swish(),
            4 => sums.add(ramp(axis))?.silu(),
            _ => sums.leaky_relu(0.25),
        }
    }

    /// Checks every device, and returns the kernels that were used.
    fn check(&self, input: &Array, weights: &Array) -> BTreeSet<String> {
        let reference =
            functions::program(&[input.tensor_type(), weights.tensor_type()], |inputs| {
                Ok(vec![
                    self.apply(&inputs[0].cast(F64)?, &inputs[1].cast(F64)?)?
                        .cast(input.dtype())?,
                ])
            });
        let expected = devices::run(
            &reference.unwrap(),
            &Device::cpu().unwrap(),
            &[input.clone(), weights.clone()],
        )
        .unwrap();
        let program = functions::program(&[input.tensor_type()], |inputs| {
            Ok(vec![
                self.apply(&inputs[0], &Tensor::constant(weights.clone()))?,
            ])
        })
        .unwrap();
        let mut kernels = BTreeSet::new();
        for device in &Vec::from_iter(simd_devices()) {
            let outputs = devices::run(&program, device, std::slice::from_ref(input)).unwrap();
            functions::assert_near(
                &outputs[0],
                &expected[0],
                &format!("{self:?} of {} on {device}", input.dtype()),
            );
            kernels.extend(
                steps(&program, device)
                    .into_iter()
                    .map(|(kernel, _)| kernel),
            );
        }
        kernels
    }
}

fn normal(seed: u64, dtype: DType, shape: &[usize]) -> Array {
    Random::new(seed, &Device::cpu().unwrap())
        .unwrap()
        .normal(dtype, shape)
        .unwrap()
        .to_array()
        .unwrap()
}

/// Each step's kernel and operations.
fn steps(program: &Program, device: &Device) -> Vec<(String, String)> {
    let report = program
        .compile(device)
        .unwrap()
        .report(&Bindings::new())
        .unwrap();
    report
        .steps
        .into_iter()
        .map(|step| (step.kernel.unwrap(), step.operations.join(" ")))
        .collect()
}

#[test]
fn random_layers_match_double_precision() {
    let (mut random, mut kernels) = (Rng::with_seed(0), BTreeSet::new());
    for seed in 0..rounds(90) {
        let (mut layer, dtype) = (
            Layer::random(&mut random),
            [F32, F32, F32, F32, F16, BF16][random.usize(..6)],
        );
        // A narrow float is rounded after each operation, and the reference is not.
        layer.epilogue *= usize::from(dtype == F32);
        kernels.extend(layer.check(
            &normal(seed, dtype, &layer.stored_input()),
            &normal(!seed, dtype, &layer.weights),
        ));
    }
    assert!(
        ["Direct", "Sweep", "Winograd"]
            .iter()
            .all(|kernel| kernels.contains(*kernel)),
        "{kernels:?}"
    );
}

#[test]
fn layers_of_bytes_are_exact() {
    let (mut random, portable) = (Rng::with_seed(1), Device::portable());
    for seed in 0..rounds(50) {
        let (layer, dtype) = (
            Layer::random(&mut random),
            [DType::I8, DType::U8][random.usize(..2)],
        );
        let options = ConvOptions {
            stride: &layer.stride,
            padding: &layer.padding,
            dilation: &layer.dilation,
        };
        let (is_product, columns) = (!matches!(layer.kind, Kind::Conv), random.usize(1..150));
        let stored = if is_product {
            layer.input[layer.input.len() - random.usize(2..4)..].to_vec()
        } else {
            layer.stored_input()
        };
        let weights = if is_product {
            vec![stored[stored.len() - 1], columns]
        } else {
            layer.weights.clone()
        };
        let apply = |input: &Tensor, weights: &Tensor| match is_product {
            true => input.matmul_wide(weights),
            false => input
                .move_axis(if layer.has_channels_last { -1 } else { 1 }, 1)?
                .conv_wide(weights, options),
        };
        let mut source = Random::new(seed, &portable).unwrap();
        let arrays = [(dtype, &stored), (DType::I8, &weights)].map(|(dtype, shape)| {
            source
                .bits(shape)
                .unwrap()
                .cast(dtype)
                .unwrap()
                .to_array()
                .unwrap()
        });
        let types = arrays.each_ref().map(Array::tensor_type);
        let reference =
            functions::program(&types, |inputs| Ok(vec![apply(&inputs[0], &inputs[1])?])).unwrap();
        let expected = devices::run(&reference, &portable, &arrays).unwrap();
        let program = functions::program(&types[..1], |inputs| {
            Ok(vec![apply(
                &inputs[0],
                &Tensor::constant(arrays[1].clone()),
            )?])
        })
        .unwrap();
        for device in simd_devices() {
            assert_eq!(
                devices::run(&program, &device, &arrays[..1]).unwrap(),
                expected,
                "{layer:?} of {dtype} on {device}"
            );
        }
    }
}

fn simd_devices() -> impl Iterator<Item = Device> {
    let is_plain = |device: &Device| {
        ["portable", "mcu", "baseline"]
            .iter()
            .any(|name| device.to_string().starts_with(name))
    };
    devices::all()
        .into_iter()
        .filter(move |device| !is_plain(device))
}

fn same_3x3(input: [usize; 4], filters: usize, stride: usize) -> Layer {
    let weights = vec![filters, input[1], 3, 3];
    Layer {
        kind: Kind::Conv,
        input: input.into(),
        weights,
        stride: vec![stride],
        dilation: vec![],
        padding: vec![[1; 2]],
        has_channels_last: true,
        epilogue: 2,
    }
}

#[test]
fn deep_layers_take_several_passes_and_blocks() {
    for layer in [
        same_3x3([1, 300, 9, 7], 130, 2),
        same_3x3([1, 260, 6, 7], 200, 1),
    ] {
        layer.check(
            &normal(0, F32, &layer.stored_input()),
            &normal(1, F32, &layer.weights),
        );
    }
}

#[test]
fn an_infinity_reaches_only_the_windows_over_it() {
    let layer = Layer {
        epilogue: 0,
        ..same_3x3([1, 16, 20, 20], 16, 1)
    };
    let mut input = normal(0, F32, &layer.stored_input());
    input.as_mut_slice().unwrap()[3000] = f32::INFINITY;
    input.as_mut_slice().unwrap()[500] = f32::NAN;
    assert!(
        layer
            .check(&input, &normal(1, F32, &layer.weights))
            .contains("Winograd")
    );
}

#[test]
fn a_residual_network_has_no_transposes_and_no_batch_norms() {
    let constant = |seed, shape: &[usize]| Tensor::constant(normal(seed, F32, shape));
    let layer = |x: &Tensor, seed: u64| {
        let weights = constant(seed, &[16, x.fixed_shape()?[1], 3, 3]).mul(0.2)?;
        let sums = x.conv(
            &weights,
            ConvOptions {
                padding: &[[1; 2]],
                ..Default::default()
            },
        )?;
        let normalized = sums.batch_norm(
            &constant(seed + 1, &[16]),
            &constant(seed + 2, &[16]).exp()?,
            1e-5,
        )?;
        normalized
            .mul(constant(seed + 3, &[16, 1, 1]))?
            .add(constant(seed + 4, &[16, 1, 1]))
    };
    let input = [normal(0, F32, &[2, 3, 12, 12])];
    let program = functions::program(&[input[0].tensor_type()], |inputs| {
        let stem = layer(&inputs[0], 10)?
            .relu()?
            .max_pool(&[2], ConvOptions::default())?;
        Ok(vec![
            layer(&layer(&stem, 20)?.relu()?, 30)?
                .add(&stem)?
                .flatten_from(1)?,
        ])
    })
    .unwrap();
    let unfused = devices::run_with(
        &program,
        &Device::portable(),
        Options {
            fuse: false,
            ..Options::new(Interface::Host)
        },
        &input,
    )
    .unwrap();
    for device in devices::all() {
        let operations: Vec<_> = steps(&program, &device)
            .into_iter()
            .map(|(_, operations)| operations)
            .collect();
        assert_eq!(
            operations,
            [
                "convolution add maximum",
                "pool",
                "convolution add maximum",
                "convolution add add"
            ],
            "on {device}"
        );
        functions::assert_near(
            &devices::run(&program, &device, &input).unwrap()[0],
            &unfused[0],
            "the network",
        );
    }
}
