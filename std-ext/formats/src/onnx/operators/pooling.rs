//! Pools.

use super::convolution::SPATIAL;
use super::prelude::*;
use super::windows::{Windows, automatic_padding};
use tensorplan_core::descriptor::Pooling;

pub const OPERATORS: &[Operator] = &[
    one("AveragePool", |node| average(node, &node.input(0)?)).noting(SPATIAL),
    unary("GlobalAveragePool", global_average),
    one("GlobalLpPool", |node| {
        power_mean(node, |powers| powers.sum(Keep(&spatial_axes(powers)[..])))
    }),
    unary("GlobalMaxPool", |input| {
        input.max(Keep(&spatial_axes(input)[..]))
    }),
    one("LpPool", |node| {
        power_mean(node, |powers| {
            let windows = windows(node, powers)?.0;
            let taps: f64 = windows.size.iter().map(|&size| size as f64).product();
            powers
                .pool(Pooling::PaddedAverage, &windows.size, windows.options())?
                .mul(taps)
        })
    })
    .noting(SPATIAL),
    many("MaxPool", maximum).noting(SPATIAL),
    one("MaxUnpool", unpool),
];

fn spatial_axes(input: &Tensor) -> Vec<isize> {
    (2..input.rank() as isize).collect()
}

pub fn global_average(input: &Tensor) -> Result<Tensor> {
    input.mean(Keep(&spatial_axes(input)[..]))
}

fn kernel(node: &Node) -> Result<Vec<usize>> {
    node.counts("kernel_shape")?
        .ok_or_else(|| missing_attribute("kernel_shape"))
}

/// The windows with what `ceil_mode` adds to their padding, and the padding without that.
fn windows(node: &Node, input: &Tensor) -> Result<(Windows, Vec<[usize; 2]>)> {
    let mut windows = Windows::over(node, input, &kernel(node)?)?;
    let declared = windows.padding.clone();
    let rounds_up = node.flag("ceil_mode", false) && automatic_padding(node)?.is_none();
    for (axis, &[before, after]) in declared.iter().enumerate() {
        let stride = windows.stride[axis];
        if rounds_up && stride > 1 {
            let end = input.shape()[2 + axis].require_fixed("ceil_mode")? + before;
            let last_start = (end + after)
                .saturating_sub(windows.span(axis))
                .next_multiple_of(stride);
            // No window starts in the padding at the end.
            let last_start = if last_start >= end {
                last_start.saturating_sub(stride)
            } else {
                last_start
            };
            windows.padding[axis][1] = (last_start + windows.span(axis)).saturating_sub(end);
        }
    }
    Ok((windows, declared))
}

pub fn average(node: &Node, input: &Tensor) -> Result<Tensor> {
    let (mut windows, declared) = windows(node, input)?;
    if !node.flag("count_include_pad", false) {
        return input.pool(Pooling::Average, &windows.size, windows.options());
    }
    if windows.padding == declared {
        return input.pool(Pooling::PaddedAverage, &windows.size, windows.options());
    }
    let is_dilated = windows.dilation.iter().any(|&dilation| dilation > 1);
    require(
        !is_dilated,
        "ONNX and ONNX Runtime disagree on dilations with ceil_mode and count_include_pad",
    )?;
    // The declared padding counts, but not what `ceil_mode` adds.
    let counted = Vec::from_iter(
        declared
            .iter()
            .zip(&windows.padding)
            .map(|(declared, all)| [all[0], declared[1].min(all[1])]),
    );
    windows
        .padding
        .iter_mut()
        .zip(&counted)
        .for_each(|(all, counted)| *all = [0, all[1] - counted[1]]);
    input.pad(&counted, PadMode::Constant(0.into()))?.pool(
        Pooling::Average,
        &windows.size,
        windows.options(),
    )
}

fn power_mean(node: &Node, sum: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let power = node.count("p", Some(2))? as f64;
    in_full_precision(&node.input(0)?, |input| {
        sum(&input.abs()?.pow(power)?)?.pow(power.recip())
    })
}

fn maximum(node: &Node) -> Result<Vec<Tensor>> {
    let input = node.input(0)?;
    let windows = windows(node, &input)?.0;
    let greatest = input.max_pool(&windows.size, windows.options())?;
    if !node.wants(1) {
        return Ok(vec![greatest]);
    }

    let (spatial, all) = (spatial_axes(&input), Tensor::iota(product(input.shape()))?);
    let seen = windows.unfold(&input, Scalar::least(input.dtype()))?;
    let is_greatest = seen
        .equal(seen.max(Keep(&spatial[..])))?
        .or(seen.is_nan())?;
    let positions = windows.unfold(&all.reshape(input.shape())?, i64::MAX.into())?;
    let first = is_greatest
        .where_(&positions, i64::MAX)?
        .min(&spatial[..])?;
    if !node.flag("storage_order", false) {
        return Ok(vec![greatest, first]);
    }
    let reversed = input.shape()[..2]
        .iter()
        .chain(input.shape()[2..].iter().rev());
    let column_major = all
        .reshape(reversed)?
        .permute([0, 1].into_iter().chain(spatial.into_iter().rev()))?;
    Ok(vec![greatest, column_major.flatten()?.take(&first, 0)?])
}

fn unpool(node: &Node) -> Result<Tensor> {
    let input = node.input(0)?;
    let (windows, mut shape) = (
        Windows::over(node, &input, &kernel(node)?)?,
        input.shape().to_vec(),
    );
    for (axis, size) in shape[2..].iter_mut().enumerate() {
        *size = (size.clone() - 1) * windows.stride[axis] + windows.size[axis]
            - windows.padding[axis].iter().sum::<usize>();
    }
    let shape = if node.optional(2)?.is_some() {
        node.shape(2)?
    } else {
        shape
    };
    Tensor::zeros(input.dtype(), [product(&shape)])?
        .scatter(&node.input(1)?.flatten()?, input.flatten(), 0)?
        .reshape(shape)
}
