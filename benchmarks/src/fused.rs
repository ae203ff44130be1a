//! Chains, softmax, norms and reductions of maps, on `f32`; and the cost of a call.

use crate::machine::stream;
use crate::timing::{Bench, time};
use anyhow::{Result, ensure};
use candle_core::{Device, Tensor as Candle};
use ndarray::{Array2, ArrayView2, Axis, Zip};
use tensorplan::{DType, Scalar, Tensor};

const EPSILON: f32 = 1e-5;

/// One function in each library's best idiom. `scripts/time_pytorch.py` has PyTorch's.
struct Case {
    name: &'static str,
    inputs: usize,
    tensorplan: fn(&Tensor, &Tensor) -> tensorplan::graph::Result<Tensor>,
    /// The third tensor is a row of ones.
    candle: fn(&Candle, &Candle, &Candle) -> candle_core::Result<Candle>,
    ndarray: fn(ArrayView2<f32>, ArrayView2<f32>) -> Array2<f32>,
}

fn by_rows(x: ArrayView2<f32>, change: impl Fn(ndarray::ArrayViewMut1<f32>)) -> Array2<f32> {
    let mut result = x.to_owned();
    result.rows_mut().into_iter().for_each(change);
    result
}

const CASES: [Case; 7] = [
    Case {
        name: "arithmetic",
        inputs: 2,
        tensorplan: |x, y| x.mul(y)?.add(x)?.mul(0.5)?.sub(y)?.relu(),
        candle: |x, y, _| ((x.mul(y)?.add(x)? * 0.5)?).sub(y)?.relu(),
        ndarray: |x, y| (((&x * &y) + x) * 0.5 - y).mapv_into(|value| value.max(0.0)),
    },
    Case {
        name: "gate",
        inputs: 2,
        tensorplan: |x, y| x.sigmoid()?.mul(y.tanh()?)?.add(x),
        candle: |x, y, _| candle_nn::ops::sigmoid(x)?.mul(&y.tanh()?)?.add(x),
        ndarray: |x, y| {
            Zip::from(x)
                .and(y)
                .map_collect(|x, y| y.tanh() / (1.0 + (-x).exp()) + x)
        },
    },
    Case {
        name: "softmax",
        inputs: 1,
        tensorplan: |x, _| x.softmax(-1),
        candle: |x, _, _| candle_nn::ops::softmax_last_dim(x),
        ndarray: |x, _| {
            by_rows(x, |mut row| {
                let peak = row.fold(f32::MIN, |peak, &x| peak.max(x));
                row.mapv_inplace(|x| (x - peak).exp());
                row *= row.sum().recip();
            })
        },
    },
    Case {
        name: "layer_norm",
        inputs: 1,
        tensorplan: |x, _| x.layer_norm(-1, EPSILON.into()),
        candle: |x, _, ones| candle_nn::ops::layer_norm(x, ones, &ones.zeros_like()?, EPSILON),
        ndarray: |x, _| {
            by_rows(x, |mut row| {
                row -= row.sum() / row.len() as f32;
                row *= (row.dot(&row) / row.len() as f32 + EPSILON).sqrt().recip();
            })
        },
    },
    Case {
        name: "rms_norm",
        inputs: 1,
        tensorplan: |x, _| x.rms_norm(-1, EPSILON.into()),
        candle: |x, _, ones| candle_nn::ops::rms_norm(x, ones, EPSILON),
        ndarray: |x, _| {
            by_rows(x, |mut row| {
                row *= (row.dot(&row) / row.len() as f32 + EPSILON).sqrt().recip()
            })
        },
    },
    Case {
        name: "row_distances",
        inputs: 2,
        tensorplan: |x, y| x.sub(y)?.square()?.sum(-1),
        candle: |x, y, _| x.sub(y)?.sqr()?.sum(1),
        ndarray: |x, y| {
            (&x - &y)
                .mapv_into(|x| x * x)
                .sum_axis(Axis(1))
                .insert_axis(Axis(1))
        },
    },
    Case {
        name: "column_products",
        inputs: 2,
        tensorplan: |x, y| x.mul(y)?.abs()?.sum(0),
        candle: |x, y, _| x.mul(y)?.abs()?.sum(0),
        ndarray: |x, y| {
            (&x * &y)
                .mapv_into(f32::abs)
                .sum_axis(Axis(0))
                .insert_axis(Axis(0))
        },
    },
];

pub fn table(bench: &mut Bench) -> Result<()> {
    println!(
        "| Function, µs | Shape | tensorplan | As tensors | PyTorch | candle | ndarray | Over the best | Of bandwidth |\n|---|---|---|---|---|---|---|---|---|"
    );
    for case in &CASES {
        for shape @ [rows, columns] in [[32, 128], [300, 1000], [4096, 4096]] {
            let arrays = [
                &bench.random(0, DType::F32, shape)?,
                &bench.random(1, DType::F32, shape)?,
            ];
            let slices = [arrays[0].as_slice::<f32>()?, arrays[1].as_slice()?];
            let (ours, result) = bench.tensorplan(arrays, case.tensorplan)?;
            let tensors = bench.tensors(arrays, case.tensorplan)?;

            let [x, y] =
                slices.map(|slice| Candle::from_slice(slice, (rows, columns), &Device::Cpu));
            let (x, y, ones) = (
                x?,
                y?,
                Candle::ones(columns, candle_core::DType::F32, &Device::Cpu)?,
            );
            let candle = time(|| (case.candle)(&x, &y, &ones).unwrap());
            let (x, y) = (
                ArrayView2::from_shape(shape, slices[0])?,
                ArrayView2::from_shape(shape, slices[1])?,
            );
            let (ndarray, pytorch) = (
                time(|| (case.ndarray)(x, y)),
                bench.pytorch(case.name, arrays[0])?,
            );
            let agrees = |(ours, theirs): (Scalar, f32)| {
                (ours.real() as f32 - theirs).abs() < 1e-4 * theirs.abs().max(1.0)
            };
            ensure!(
                result.scalars().zip((case.ndarray)(x, y)).all(agrees),
                "the results of {} differ",
                case.name
            );

            let bandwidth =
                100.0 * stream(&slices[..case.inputs], result.shape().len() == 2) / ours;
            let times = [ours, tensors, pytorch, candle, ndarray]
                .map(|seconds| format!("{:.1}", seconds * 1e6));
            println!(
                "| {} | {rows}×{columns} | {} | {:.2} | {bandwidth:.0}% |",
                case.name,
                times.join(" | "),
                pytorch.min(candle).min(ndarray) / ours
            );
        }
    }
    Ok(())
}

pub fn calls(bench: &mut Bench) -> Result<()> {
    let arrays = [
        &bench.random(0, DType::F32, [1, 16])?,
        &bench.random(1, DType::F32, [1, 16])?,
    ];
    let (ours, tensors) = (
        bench.tensorplan(arrays, |x, y| x + y)?.0,
        bench.tensors(arrays, |x, y| x + y)?,
    );
    let pytorch = bench.pytorch("add", arrays[0])?;
    println!("| Adding 16 elements | ns | Of PyTorch's call |\n|---|---|---|");
    for (name, seconds) in [
        ("a compiled program", ours),
        ("tensors", tensors),
        ("PyTorch", pytorch),
    ] {
        println!(
            "| {name} | {:.0} | {:.2} |",
            seconds * 1e9,
            seconds / pytorch
        );
    }
    Ok(())
}
