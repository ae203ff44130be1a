//! Square matrix products, with both factors as inputs.

use crate::machine::peak_flops;
use crate::timing::{Bench, time};
use anyhow::{Result, ensure};
use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par, traits::RealField};
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_tensor::NdTensorView;
use tensorplan::{Array, DType, Element, Scalar};

/// faer gets matrices of its own, aligned and in its favourite order.
fn faer<T: Element + RealField + Into<Scalar>>(factors: [&Array; 2], ours: &Array) -> Result<f64> {
    let size = ours.shape()[0];
    let own = |array: &Array| {
        anyhow::Ok(MatRef::from_row_major_slice(array.as_slice::<T>()?, size, size).to_owned())
    };
    let (left, right, mut product) = (
        own(factors[0])?,
        own(factors[1])?,
        Mat::<T>::zeros(size, size),
    );
    let mut best = f64::INFINITY;
    for threads in [Par::Seq, Par::rayon(0)] {
        best = best.min(time(|| {
            matmul(
                &mut product,
                Accum::Replace,
                &left,
                &right,
                faer::traits::math_utils::one(),
                threads,
            )
        }));
    }
    let agrees = |(at, ours): (usize, Scalar)| {
        (product[(at / size, at % size)].into().real() - ours.real()).abs() < 1e-2
    };
    ensure!(
        ours.scalars().enumerate().all(agrees),
        "the products differ"
    );
    Ok(best)
}

fn rten([left, right]: [&Array; 2]) -> Result<f64> {
    let (size, gemm) = (left.shape()[0], GemmExecutor::<f32, f32, f32>::new());
    let [left, right] = [left.as_slice::<f32>()?, right.as_slice()?]
        .map(|elements| NdTensorView::from_data([size; 2], elements));
    let mut product = vec![0.0; size * size];
    Ok(time(|| {
        gemm.gemm(
            &mut product,
            GemmInputA::Unpacked(left),
            GemmInputB::Unpacked(right),
            GemmOptions::default(),
        )
        .unwrap()
    }))
}

pub fn table(bench: &mut Bench) -> Result<()> {
    let peak = peak_flops();
    println!("GFLOP/s; one core's f32 peak is {:.0}\n", peak / 1e9);
    println!(
        "| Product | tensorplan | faer | rten-gemm | PyTorch | Over the best | Over PyTorch | Of one core's peak |\n|---|---|---|---|---|---|---|---|"
    );
    for dtype in [DType::F32, DType::F64] {
        for size in [4, 8, 16, 32, 64, 128, 256, 512, 777, 1024, 2048] {
            let factors = [
                &bench.random(0, dtype, [size; 2])?,
                &bench.random(1, dtype, [size; 2])?,
            ];
            let (ours, product) = bench.tensorplan(factors, |x, y| x.matmul(y))?;
            let (faer, rten) = match dtype {
                DType::F32 => (faer::<f32>(factors, &product)?, Some(rten(factors)?)),
                _ => (faer::<f64>(factors, &product)?, None),
            };
            let pytorch = bench.pytorch("product", factors[0])?;
            let (flops, best) = (
                2.0 * (size as f64).powi(3),
                faer.min(pytorch).min(rten.unwrap_or(faer)),
            );
            let rates = [Some(ours), Some(faer), rten, Some(pytorch)].map(|seconds| {
                seconds.map_or(String::new(), |seconds| {
                    format!("{:.1}", flops / seconds / 1e9)
                })
            });
            let share = 100.0 * flops / ours / (peak * 4.0 / dtype.size() as f64);
            println!(
                "| {dtype} {size} | {} | {:.2} | {:.2} | {share:.0}% |",
                rates.join(" | "),
                best / ours,
                pytorch / ours
            );
        }
    }
    Ok(())
}
