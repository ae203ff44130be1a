//! Softmax and the norms.

use super::prelude::*;
use tensorplan_core::descriptor::Pooling;
use tensorplan_graph::ConvOptions;

pub const OPERATORS: &[Operator] = &[
    many("BatchNormalization", batch_norm),
    one("GroupNormalization", group_norm),
    one("Hardmax", hardmax),
    one("InstanceNormalization", |node| {
        let input = node.input(0)?;
        per_channel(
            node,
            input.layer_norm(&axes_from(&input, 2)?[..], epsilon(node))?,
        )
    }),
    many("LayerNormalization", layer_norm),
    one("LogSoftmax", |node| {
        node.input(0)?.log_softmax(&softmax_axes(node)?[..])
    }),
    one("LpNormalization", unit_norm),
    one("LRN", local_response_norm),
    one("MeanVarianceNormalization", standardize),
    one("RMSNormalization", rms_norm),
    one("SimplifiedLayerNormalization", rms_norm)
        .noting("ONNX Runtime's older name for `RMSNormalization`."),
    one("Softmax", |node| {
        node.input(0)?.softmax(&softmax_axes(node)?[..])
    }),
];

fn epsilon(node: &Node) -> f64 {
    node.float("epsilon", 1e-5)
}

/// Before opset 13, all the axes from the named one on count as one.
fn softmax_axes(node: &Node) -> Result<Vec<isize>> {
    if node.opset() < 13 {
        axes_from(&node.input(0)?, node.axis(1))
    } else {
        Ok(vec![node.axis(-1)])
    }
}

fn hardmax(node: &Node) -> Result<Tensor> {
    let (input, axes) = (node.input(0)?, softmax_axes(node)?);
    let positions = axes.iter().try_fold(index(0)?, |outer, &axis| {
        outer
            .mul(index(input.size(axis)?)?)?
            .add(input.indices(axis))
    })?;
    positions
        .equal(input.argmax(Keep(&axes[..])))?
        .cast(input.dtype())
}

/// Applies the scale and the bias in inputs 1 and 2, which have a value for each channel.
fn per_channel(node: &Node, normalized: Tensor) -> Result<Tensor> {
    let parameter = |position| {
        along(
            &node.input(position)?.cast(normalized.dtype())?,
            &normalized,
            1,
        )
    };
    normalized.mul(parameter(1))?.add(parameter(2))
}

fn batch_norm(node: &Node) -> Result<Vec<Tensor>> {
    require(node.flag("spatial", true), "spatial=0 is not supported")?;
    let (input, running) = (node.input(0)?, [node.input(3)?, node.input(4)?]);
    let wide = input.cast(input.dtype().computed())?;
    let normalized = |[mean, variance]: &[Tensor; 2]| {
        per_channel(
            node,
            wide.batch_norm(
                &mean.cast(wide.dtype())?,
                &variance.cast(wide.dtype())?,
                epsilon(node),
            )?,
        )?
        .cast(input.dtype())
    };
    if !node.flag("training_mode", false) {
        return Ok(vec![normalized(&running)?]);
    }
    let others = Vec::from_iter((0..input.rank() as isize).filter(|&axis| axis != 1));
    let (current, momentum) = (
        [wide.mean(&others[..])?, wide.variance(&others[..], 0)?],
        node.float("momentum", 0.9),
    );
    let updated = running.iter().zip(&current).map(|(old, new)| {
        old.mul(momentum)?
            .add(new.mul(1.0 - momentum)?.cast(old.dtype()))
    });
    [normalized(&current)].into_iter().chain(updated).collect()
}

fn group_norm(node: &Node) -> Result<Tensor> {
    let (input, groups) = (node.input(0)?, node.count("num_groups", None)?);
    let normalized = input.group_norm(groups, epsilon(node))?;
    // Before opset 21 there is a scale and a bias for each group.
    if node.input(1)?.size(0)? == groups {
        let grouped = normalized.reshape(shape![
            input.size(0)?,
            groups,
            input.size(1)? / groups * product(&input.shape()[2..])
        ])?;
        return per_channel(node, grouped)?.reshape(input.shape());
    }
    per_channel(node, normalized)
}

fn layer_norm(node: &Node) -> Result<Vec<Tensor>> {
    let input = node.input(0)?;
    let axes = axes_from(&input, node.axis(-1))?;
    let mut results = vec![plus(
        input
            .layer_norm(&axes[..], epsilon(node))?
            .mul(node.input(1)?)?,
        node.optional(2)?,
    )?];
    if node.outputs.len() > 1 {
        results.extend(statistics(
            &input.cast(node.dtype("stash_type")?.unwrap_or(DType::F32))?,
            &axes,
            epsilon(node),
        )?);
    }
    Ok(results)
}

/// The mean, and one over the standard deviation.
pub fn statistics(input: &Tensor, axes: &[isize], epsilon: f64) -> Result<[Tensor; 2]> {
    Ok([
        input.mean(Keep(axes))?,
        input.variance(Keep(axes), 0)?.add(epsilon)?.rsqrt()?,
    ])
}

fn rms_norm(node: &Node) -> Result<Tensor> {
    let (input, scale) = (node.input(0)?, node.input(1)?);
    input
        .rms_norm(&axes_from(&input, node.axis(-1))?[..], epsilon(node))?
        .cast(scale.dtype())?
        .mul(scale)
}

fn unit_norm(node: &Node) -> Result<Tensor> {
    let (input, axis) = (node.input(0)?, Keep(node.axis(-1)));
    let norm = match node.integer("p").unwrap_or(2) {
        1 => input.abs()?.sum(axis)?,
        2 => input.norm(axis)?,
        _ => return refuse("p must be 1 or 2"),
    };
    norm.not_equal(0)?.where_(&input.div(&norm)?, 0)
}

fn standardize(node: &Node) -> Result<Tensor> {
    in_full_precision(&node.input(0)?, |input| {
        let axes = match node.integers("axes").unwrap_or(&[0, 2, 3]) {
            [] => (0..input.rank() as isize).collect(),
            axes => Vec::from_iter(axes.iter().map(|&axis| axis as isize)),
        };
        input.sub(input.mean(Keep(&axes[..])))?.div(
            input
                .std(Keep(&axes[..]), 0)?
                .add(node.float("epsilon", 1e-9)),
        )
    })
}

fn local_response_norm(node: &Node) -> Result<Tensor> {
    let size = node.count("size", None)?;
    in_full_precision(&node.input(0)?, |input| {
        // The channels become a spatial axis, to be pooled.
        let squares = input.square()?.reshape(shape![
            input.size(0)?,
            1,
            input.size(1)?,
            product(&input.shape()[2..])
        ])?;
        let options = ConvOptions {
            stride: &[1],
            padding: &[[(size - 1) / 2, size / 2], [0, 0]],
            ..ConvOptions::default()
        };
        let means = squares
            .pool(Pooling::PaddedAverage, &[size, 1], options)?
            .reshape(input.shape())?;
        input.div(
            means
                .mul(node.float("alpha", 1e-4))?
                .add(node.float("bias", 1.0))?
                .pow(node.float("beta", 0.75)),
        )
    })
}
