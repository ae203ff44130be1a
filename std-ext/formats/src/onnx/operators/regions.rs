//! Pooling of regions of interest.

use super::prelude::*;
use super::sampling::{Filter, Taps, weighted};

pub const OPERATORS: &[Operator] = &[one("RoiAlign", align_regions)];

/// The samples of each region's bins along one axis, as `[regions, bins, samples]`, whether each
/// counts, and how many do. Regions that need fewer samples than others repeat their last.
fn bin_samples(node: &Node, starts: Tensor, ends: Tensor, bins: usize) -> Result<[Tensor; 3]> {
    let shifts = node.opset() >= 16
        && node.choice(
            "coordinate_transformation_mode",
            &[("half_pixel", true), ("output_half_pixel", false)],
        )?;
    let [starts, ends] = [starts, ends].map(|bound| {
        bound
            .mul(node.float("spatial_scale", 1.0))?
            .sub(if shifts { 0.5 } else { 0.0 })?
            .unsqueeze(1)?
            .unsqueeze(1)
    });
    let (starts, ends) = (starts?, ends?);
    let widths = if shifts {
        ends.sub(&starts)
    } else {
        ends.sub(&starts)?.maximum(1)
    }?
    .div(bins as f64)?;
    let (counts, most) = match node.integer("sampling_ratio") {
        Some(1..) => node
            .count("sampling_ratio", None)
            .and_then(|count| Ok((widths.full_like(count as f64)?, count.into())))?,
        _ => {
            let counts = widths.ceil()?;
            let most = counts
                .flatten()?
                .pad(&[[1, 0]], PadMode::Constant(1.into()))?
                .max(0)?
                .cast(DType::I64)?;
            (counts, node.reader().integers(&most)?.remove(0))
        }
    };
    let (samples, bins) = (
        Tensor::iota(most)?.cast(starts.dtype())?,
        Tensor::iota(bins)?.cast(starts.dtype())?.unsqueeze(1)?,
    );
    let within = samples
        .minimum(counts.sub(1))?
        .add(0.5)?
        .mul(&widths)?
        .div(counts.maximum(1))?;
    Ok([
        starts.add(bins.mul(&widths))?.add(within)?,
        samples.less(&counts)?,
        counts.maximum(1)?,
    ])
}

fn align_regions(node: &Node) -> Result<Tensor> {
    let takes_greatest = node.choice("mode", &[("avg", false), ("max", true)])?;
    in_full_precision(&node.input(0)?, |input| {
        let ([_, channels, height, width], regions) = (
            sizes(input, "the input")?,
            node.input(1)?.cast(input.dtype())?,
        );
        let [count, _] = sizes(&regions, "the regions")?;
        let samples = |axis: isize, name| {
            bin_samples(
                node,
                regions.select(1, axis)?,
                regions.select(1, axis + 2)?,
                node.count(name, Some(1))?,
            )
        };
        // Points are `[regions, rows of bins, their samples, columns of bins, their samples]`.
        let down = samples(1, "output_height")?.map(|part| part.unsqueeze(-1)?.unsqueeze(-1));
        let across = samples(0, "output_width")?.map(|part| part.unsqueeze(1)?.unsqueeze(1));
        let ([ys, has_y, rows], [xs, has_x, columns]) = (all(down)?, all(across)?);
        let points = ys.add(&xs)?;
        let listed = |part: &Tensor| part.broadcast_to(points.shape())?.flatten()?.unsqueeze(0);

        let taps = |places: &Tensor, size: &Dim| {
            let (places, size) = (listed(places)?, Tensor::from_size(size, input.dtype())?);
            let Taps { pixels, weights } =
                Taps::around(&places.clamp(0, size.sub(1))?, Filter::Linear)?;
            Ok(Taps {
                pixels,
                weights: places
                    .greater_equal(-1)?
                    .and(places.less_equal(size))?
                    .where_(&weights, 0)?,
            })
        };
        let images = listed(&along(&node.input(2)?, &points, 0)?)?
            .cast(DType::I64)?
            .unsqueeze(0)?;
        let axes = [
            Ok(Taps {
                weights: images.cast(input.dtype())?.full_like(1)?,
                pixels: images,
            }),
            taps(&ys, &height),
            taps(&xs, &width),
        ];
        let values = weighted(&input.swap_axes(0, 1)?.unsqueeze(0)?, &all(axes)?)?
            .reshape([&[channels, 4.into()], points.shape()].concat())?;
        let pooled = match takes_greatest {
            true => values.max([1, 4, 6])?,
            false => has_y
                .and(has_x)?
                .where_(&values, 0)?
                .sum([1, 4, 6])?
                .div(rows.mul(columns)?.reshape(shape![count, 1, 1]))?,
        };
        pooled.swap_axes(0, 1)
    })
}
