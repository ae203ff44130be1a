//! Fusion and buffer reuse change no result.

use fastrand::Rng;
use tensorplan::graph::Result;
use tensorplan::{Array, ConvOptions, DType, Interface, Keep, Options, PadMode, Scalar, Tensor};
use tensorplan_tests::reference::Numbers;
use tensorplan_tests::{devices, functions};

/// One more tensor from those so far, or an error if they do not suit the operation. The
/// arithmetic is on integers, so that its order makes no difference.
fn grow(pool: &[Tensor], random: &mut Rng) -> Result<Tensor> {
    let x = &pool[pool.len() - 1 - random.usize(..3) * random.usize(..2)];
    let (y, rank) = (&pool[random.usize(..pool.len())], x.rank().max(1) as isize);
    let (axis, other) = (
        random.isize(..).rem_euclid(rank),
        random.isize(..).rem_euclid(rank),
    );
    match random.u8(..26) {
        0 | 1 => x.add(y),
        2 => x.mul(y),
        3 => y.sub(x),
        4 => x.mul(3)?.xor(5),
        5 => x.less(y)?.where_(x, y.neg()),
        6 => x
            .cast(DType::I8)?
            .cast(DType::F32)?
            .mul(0.5)?
            .cast(DType::I32),
        7 | 8 => x.swap_axes(axis, other),
        9 => x.slice_by(
            axis,
            random.isize(0..2)..,
            [-2, -1, 1, 2][random.usize(..4)],
        ),
        10 => x.reshape(y.shape()),
        11 => x.flatten_from(axis),
        12 => x.unsqueeze(axis)?.repeat(axis, 2),
        13 => x.broadcast_to(y.shape()),
        14 => x.sum(axis),
        15 => x.max(Keep(axis)),
        16 => x.argmin([axis, other])?.cast(DType::I32),
        17 => x.cumsum(axis),
        18 => x.matmul(y),
        19 => x.matmul(&x.transpose()?),
        20 => Tensor::concat([x, y], axis),
        21 => x.pad(
            &[[1, 2]],
            [PadMode::Constant(7.into()), PadMode::Wrap][random.usize(..2)],
        ),
        22 => x.add(x.indices(axis)?.cast(DType::I32)),
        23 => x.scatter(&x.argmax(Keep(axis))?, 1, axis),
        24 => Ok(x.sort(axis, true)?.0),
        _ => x
            .conv(&x.slice(-1, ..2)?, ConvOptions::default())?
            .max_pool(&[1], ConvOptions::default()),
    }
}

#[test]
fn optimisations_change_no_result() {
    let devices = devices::all();
    for seed in 0..tensorplan_tests::rounds(600) {
        let mut random = Rng::with_seed(seed);
        let sizes = [random.usize(1..5), random.usize(1..20), random.usize(1..35)];
        let mut input = |shape: &[usize]| {
            Array::new(
                &Vec::from_iter((0..shape.iter().product()).map(|_: usize| random.i32(-9..10))),
                shape,
            )
            .unwrap()
        };
        let inputs = [
            input(&sizes[2..]),
            input(&[sizes[2], sizes[1]]),
            input(&sizes),
        ];
        let program = functions::program(&inputs.each_ref().map(Array::tensor_type), |given| {
            let mut pool = [&[Tensor::constant(inputs[1].clone())], given].concat();
            for _ in 0..random.usize(1..40) {
                pool.extend(grow(&pool, &mut random).ok().filter(|tensor| {
                    (1..20_000).contains(&tensor.fixed_shape().unwrap().iter().product::<usize>())
                }));
            }
            Ok(vec![
                pool[pool.len() - 1].clone(),
                pool[random.usize(..pool.len())].clone(),
            ])
        })
        .unwrap();
        let run = |device, fuse, reuse_buffers| {
            let options = Options {
                fuse,
                reuse_buffers,
                ..Options::new(Interface::Host)
            };
            devices::run_with(&program, device, options, &inputs)
                .unwrap_or_else(|error| panic!("seed {seed} on {device}: {error}"))
        };
        let expected = run(&devices[0], false, false);
        for (fuse, reuse) in [(true, true), (true, false), (false, true)] {
            let device = &devices[random.usize(..devices.len())];
            assert!(
                run(device, fuse, reuse) == expected,
                "seed {seed} on {device}, fusion {fuse}, reuse {reuse}"
            );
        }
    }
}

#[test]
fn a_fused_float_map_is_bit_equal_to_its_parts() {
    let devices = devices::all();
    for seed in 0..tensorplan_tests::rounds(300) {
        let mut random = Rng::with_seed(seed);
        let dtype = [DType::F32, DType::F32, DType::F64, DType::F16][random.usize(..4)];
        let (rows, columns) = (
            random.usize(1..40),
            [1, 16, random.usize(1..600), random.usize(1..40)][random.usize(..4)],
        );
        let input = |shape: [usize; 2]| {
            let numbers = Numbers::random(dtype, &shape, true, &mut random).elements;
            let bytes = numbers.into_iter().flat_map(|number| {
                Scalar::from(number)
                    .to_bytes(dtype)
                    .into_iter()
                    .take(dtype.size())
            });
            Array::from_bytes(dtype, &shape, &Vec::from_iter(bytes)).unwrap()
        };
        let inputs = [
            [1, 1],
            [rows, 1],
            [1, columns],
            [rows, columns],
            [rows, columns],
        ]
        .map(input);
        let program = functions::program(&inputs.each_ref().map(Array::tensor_type), |given| {
            // After a sort, a map may replace its input.
            let mut pool = [given, &[given[4].sort(-1, false)?.0]].concat();
            for _ in 0..random.usize(1..20) {
                let mut pair = [
                    &pool[pool.len() - 1 - random.usize(..2)],
                    &pool[random.usize(..pool.len())],
                ];
                random.shuffle(&mut pair);
                let [x, y] = pair;
                let results = [
                    x + y,
                    x - y,
                    x * y,
                    x / y,
                    x.maximum(y),
                    x.minimum(y),
                    -x,
                    x.abs()?.sqrt(),
                    x * 0.75,
                    1.0 - x,
                    x.relu(),
                ];
                pool.push(random.choice(results).unwrap()?);
            }
            Ok(pool.split_off(pool.len() - 1))
        })
        .unwrap();
        let run = |device, fuse| {
            let outputs = devices::run_with(
                &program,
                device,
                Options {
                    fuse,
                    ..Options::new(Interface::Host)
                },
                &inputs,
            )
            .unwrap();
            Vec::from_iter(
                outputs[0]
                    .scalars()
                    .map(|element| (!element.real().is_nan()).then_some(element)),
            )
        };
        let expected = run(&devices[0], false);
        devices
            .iter()
            .for_each(|device| assert!(run(device, true) == expected, "seed {seed} on {device}"));
    }
}
