//! Windows, Fourier transforms and mel filters. All are computed in `f64`.

use super::prelude::*;
use std::f64::consts::TAU;

pub const OPERATORS: &[Operator] = &[
    one("BlackmanWindow", |node| window(node, &[0.42, -0.5, 0.08])),
    one("DFT", transform).noting(DIRECT),
    one("HammingWindow", |node| match node.opset() {
        ..29 => window(node, &[25.0 / 46.0, -21.0 / 46.0]),
        _ => window(
            node,
            &[node.float("alpha", 0.54), -node.float("beta", 0.46)],
        ),
    }),
    one("HannWindow", |node| window(node, &[0.5, -0.5])),
    one("MelWeightMatrix", mel_weights),
    one("STFT", short_time).noting(DIRECT),
];

const DIRECT: &str = "As a matrix product, for lengths up to 4,096.";
const MAX_LENGTH: usize = 4096;

fn steps(count: impl Into<Dim>) -> Result<Tensor> {
    Tensor::iota(count)?.cast(DType::F64)
}

fn finish(node: &Node, result: Tensor) -> Result<Tensor> {
    result.cast(node.dtype("output_datatype")?.unwrap_or(DType::F32))
}

/// A sum of cosines, with a coefficient for each harmonic.
fn window(node: &Node, coefficients: &[f64]) -> Result<Tensor> {
    let size = node.size(0)?;
    let period =
        Tensor::from_size(&size, DType::F64)?.sub(i32::from(!node.flag("periodic", true)))?;
    let angles = steps(size)?
        .mul(TAU)?
        .div(period)?
        .unsqueeze(1)?
        .mul(steps(coefficients.len()))?;
    finish(
        node,
        angles
            .cos()?
            .matmul(&Tensor::new(coefficients, &[coefficients.len()])?)?,
    )
}

/// The transform of `[…, points, 1 or 2]`, which is cut or padded to `length`.
fn fourier(signal: &Tensor, length: usize, is_inverse: bool, is_one_sided: bool) -> Result<Tensor> {
    if !(1..=MAX_LENGTH).contains(&length) {
        return refuse(format!(
            "the length is {length}, and not from 1 to {MAX_LENGTH}"
        ));
    }
    let (half, parts) = (length / 2 + 1, signal.size(-1)?.require_fixed("DFT")?);
    require(
        parts == 1 || parts == 2,
        "the last axis must hold a real part, and perhaps an imaginary one",
    )?;
    let gives_real = is_inverse && is_one_sided;
    let points = signal
        .size(-2)?
        .require_fixed("DFT")?
        .min(if gives_real { half } else { length });
    let (sources, targets) = (
        Tensor::iota(points)?.unsqueeze(1)?,
        Tensor::iota(if is_one_sided && !is_inverse {
            half
        } else {
            length
        })?,
    );
    let turn = if is_inverse { TAU } else { -TAU } / length as f64;
    let angles = sources
        .mul(targets)?
        .rem(length as i64)?
        .cast(DType::F64)?
        .mul(turn)?;
    let (cosines, sines) = (angles.cos()?, angles.sin()?);

    let mut wide = signal.strided_slice(-2, 0, points, 1)?.cast(DType::F64)?;
    if gives_real {
        // Every frequency but the first and the middle one stands for its mirror image too.
        wide = sources
            .mul(2)?
            .rem(length as i64)?
            .equal(0)?
            .where_(&wide, wide.mul(2))?;
    }
    let (mut real, mut imaginary) = (
        wide.select(-1, 0)?.matmul(&cosines)?,
        wide.select(-1, 0)?.matmul(&sines)?,
    );
    if parts == 2 {
        (real, imaginary) = (
            real.sub(wide.select(-1, 1)?.matmul(&sines))?,
            imaginary.add(wide.select(-1, 1)?.matmul(&cosines))?,
        );
    }
    let result = if gives_real {
        real.unsqueeze(-1)?
    } else {
        Tensor::stack([&real, &imaginary], -1)?
    };
    times(result, if is_inverse { 1.0 / length as f64 } else { 1.0 })?.cast(signal.dtype())
}

fn transform(node: &Node) -> Result<Tensor> {
    let axis = match node.opset() {
        ..20 => node.axis(1),
        _ => node
            .fixed_list("axis", 2)?
            .and_then(|axis| axis.first().copied())
            .unwrap_or(-2),
    };
    let (signal, is_inverse, is_one_sided) = (
        node.input(0)?.move_axis(axis, -2)?,
        node.flag("inverse", false),
        node.flag("onesided", false),
    );
    let length = match node.optional(1)? {
        Some(_) => node.size(1)?,
        None if is_inverse && is_one_sided => (signal.size(-2)? - 1) * 2,
        None => signal.size(-2)?,
    };
    fourier(
        &signal,
        length.require_fixed("DFT")?,
        is_inverse,
        is_one_sided,
    )?
    .move_axis(-2, axis)
}

fn short_time(node: &Node) -> Result<Tensor> {
    let (signal, hop, window) = (node.input(0)?, node.size(1)?, node.optional(2)?);
    let signal = if signal.rank() == 2 {
        signal.unsqueeze(-1)?
    } else {
        signal
    };
    let [_, points, _] = sizes(&signal, "the signal")?;
    let length = match (node.optional(3)?, &window) {
        (Some(_), _) => node.size(3)?,
        (None, Some(window)) => window.size(0)?,
        (None, None) => points.clone(),
    };
    require(
        hop != 0 && node.reader().assume_at_most(&length, &points),
        "the step is zero, or the signal is shorter than a frame",
    )?;
    let starts = Tensor::iota((points - &length) / &hop + 1)?.mul(index(hop)?)?;
    let mut frames = signal.take(&starts.unsqueeze(1)?.add(Tensor::iota(&length))?, 1)?;
    if let Some(window) = window {
        frames = frames.mul(window.unsqueeze(-1))?;
    }
    fourier(
        &frames,
        length.require_fixed("STFT")?,
        false,
        node.flag("onesided", true),
    )
}

fn mel_weights(node: &Node) -> Result<Tensor> {
    let (filters, length) = (node.size(0)?, node.size(1)?);
    let real = |position| node.input(position)?.reshape([0; 0])?.cast(DType::F64);
    // Mels are proportional to this logarithm, and only their spacing matters.
    let [low, high] = all([3, 4].map(|position| real(position)?.div(700)?.log1p()))?;
    let mels = steps(filters.clone() + 2)?
        .mul(high.sub(&low))?
        .div(real(0)?.add(2))?
        .add(low)?;
    let edges = mels
        .expm1()?
        .mul(700)?
        .mul(real(1)?.add(1))?
        .div(real(2))?
        .floor()?;
    let [start, peak, end] =
        all([0, 1, 2].map(|first| edges.strided_slice(0, first, &filters, 1)))?;
    let bins = steps(length / 2 + 1)?.unsqueeze(1)?;
    let (rising, falling) = (
        bins.sub(&start)?.div(peak.sub(&start))?,
        end.sub(&bins)?.div(end.sub(&peak))?,
    );
    finish(
        node,
        bins.not_equal(&peak)?
            .where_(&bins.less(&peak)?.where_(&rising, falling)?.relu()?, 1)?,
    )
}
