//! Resizing, an axis at a time, from tables of the elements that each result is made of.

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[one("Resize", resize), one("Upsample", resize)];

/// The most entries in the table for one axis.
const MAX_TABLE: usize = 1 << 24;

#[derive(Clone, Copy, PartialEq)]
enum Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    HalfPixelForNearest,
    AlignCorners,
    Asymmetric,
    Crop,
}

#[derive(Clone, Copy)]
enum Filter {
    Nearest(fn(f64) -> f64),
    Linear,
    Cubic(f64),
}

#[derive(Clone, Copy)]
struct Method {
    coordinates: Coordinates,
    filter: Filter,
}

/// One axis, before and after.
struct Axis {
    axis: isize,
    old: usize,
    new: usize,
    scale: f64,
    region: [f64; 2],
}

impl Method {
    fn of(node: &Node) -> Result<Self> {
        use Coordinates::*;
        let is_old = node.opset() < 11;
        let roundings: [(&str, fn(f64) -> f64); 4] = [
            ("round_prefer_floor", |x| (x - 0.5).ceil()),
            ("round_prefer_ceil", |x| (x + 0.5).floor()),
            ("floor", f64::floor),
            ("ceil", f64::ceil),
        ];
        let nearest = Filter::Nearest(if is_old {
            f64::floor
        } else {
            node.choice("nearest_mode", &roundings)?
        });
        let cubic = Filter::Cubic(node.float("cubic_coeff_a", -0.75));
        let coordinates = node.choice(
            "coordinate_transformation_mode",
            &[
                ("half_pixel", HalfPixel),
                ("half_pixel_symmetric", HalfPixelSymmetric),
                ("pytorch_half_pixel", PytorchHalfPixel),
                ("tf_half_pixel_for_nn", HalfPixelForNearest),
                ("align_corners", AlignCorners),
                ("asymmetric", Asymmetric),
                ("tf_crop_and_resize", Crop),
            ],
        )?;
        Ok(Self {
            coordinates: if is_old { Asymmetric } else { coordinates },
            filter: node.choice(
                "mode",
                &[
                    ("nearest", nearest),
                    ("linear", Filter::Linear),
                    ("bilinear", Filter::Linear),
                    ("cubic", cubic),
                ],
            )?,
        })
    }

    /// Where in the input an element of the result lies.
    fn source(
        self,
        &Axis {
            old,
            new,
            scale,
            region: [start, end],
            ..
        }: &Axis,
        target: usize,
    ) -> f64 {
        let (old, new, target) = (old as f64, new as f64, target as f64);
        let centred = (target + 0.5) / scale - 0.5;
        match self.coordinates {
            Coordinates::PytorchHalfPixel | Coordinates::AlignCorners if new == 1.0 => 0.0,
            Coordinates::HalfPixel | Coordinates::PytorchHalfPixel => centred,
            Coordinates::HalfPixelSymmetric => centred + (old - new / scale) / 2.0,
            Coordinates::HalfPixelForNearest => centred + 0.5,
            Coordinates::AlignCorners => target * (old - 1.0) / (new - 1.0),
            Coordinates::Asymmetric => target / scale,
            Coordinates::Crop => {
                (old - 1.0)
                    * (start
                        + (end - start)
                            * if new == 1.0 {
                                0.5
                            } else {
                                target / (new - 1.0)
                            })
            }
        }
    }

    /// The factor, if the method just repeats every element.
    fn repetition(self, scale: f64) -> Option<usize> {
        let Filter::Nearest(round) = self.filter else {
            return None;
        };
        let is_periodic = matches!(
            self.coordinates,
            Coordinates::Asymmetric | Coordinates::HalfPixel
        ) && scale.fract() == 0.0
            && (1.0..=64.0).contains(&scale);
        let axis = Axis {
            axis: 0,
            old: 1,
            new: scale as usize,
            scale,
            region: [0.0, 1.0],
        };
        (is_periodic && (0..axis.new).all(|target| round(self.source(&axis, target)) == 0.0))
            .then_some(axis.new)
    }
}

fn resize(node: &Node) -> Result<Tensor> {
    let (input, method) = (node.input(0)?, Method::of(node)?);
    let axes = node.integers("axes").map_or_else(
        || Vec::from_iter(0..input.rank() as isize),
        |axes| axes.iter().map(|&axis| axis as isize).collect(),
    );
    let regions = if method.coordinates == Coordinates::Crop {
        node.reals(1)?
    } else {
        None
    };
    let regions = regions
        .filter(|regions| !regions.is_empty())
        .unwrap_or_else(|| [vec![0.0; axes.len()], vec![1.0; axes.len()]].concat());
    let targets = targets(node, &input, &axes)?;
    require(
        targets.len() == axes.len() && regions.len() == 2 * axes.len(),
        "there must be one scale or size, and two bounds, for each axis",
    )?;

    let interpolates = !matches!(method.filter, Filter::Nearest(_));
    let mut resized = input.cast(match input.dtype() {
        dtype if interpolates && dtype.is_integer() => {
            if dtype.size() < 4 {
                DType::F32
            } else {
                DType::F64
            }
        }
        dtype if interpolates => dtype.computed(),
        dtype => dtype,
    })?;
    for (position, (&axis, (size, scale))) in axes.iter().zip(targets).enumerate().rev() {
        let region = [regions[position], regions[axes.len() + position]];
        resized = match method.repetition(scale) {
            _ if scale == 1.0 && region == [0.0, 1.0] => resized,
            Some(count) => resized.repeat(axis, count)?,
            None => {
                let (old, new) = (
                    input.size(axis)?.require_fixed("Resize")?,
                    size.require_fixed("Resize")?,
                );
                resample(
                    node,
                    method,
                    &resized,
                    &Axis {
                        axis,
                        old,
                        new,
                        scale,
                        region,
                    },
                )?
            }
        };
    }
    if interpolates && input.dtype().is_integer() {
        resized.round()?
    } else {
        resized
    }
    .cast(input.dtype())
}

/// The new size and the scale of each axis.
fn targets(node: &Node, input: &Tensor, axes: &[isize]) -> Result<Vec<(Dim, f64)>> {
    let old = axes
        .iter()
        .map(|&axis| input.size(axis))
        .collect::<Result<Vec<_>>>()?;
    let real = |size: &Dim| size.require_fixed("Resize").map(|size| size as f64);
    if node
        .optional(3)?
        .is_none_or(|sizes| product(sizes.shape()) == 0)
    {
        let scales = match node.floats("scales") {
            Some(scales) => scales.iter().copied().map(f64::from).collect(),
            None => node
                .reals(if node.opset() < 11 { 1 } else { 2 })?
                .unwrap_or_default(),
        };
        require(
            scales.len() == axes.len()
                && scales.iter().all(|scale| *scale > 0.0 && scale.is_finite()),
            "each axis needs a size or a positive scale",
        )?;
        let scaled = |(old, scale): (Dim, f64)| match scale.fract() {
            0.0 => Ok((old * scale as usize, scale)),
            _ => Ok((
                Dim::from((real(&old)? as f32 * scale as f32) as usize),
                scale,
            )),
        };
        return old.into_iter().zip(scales).map(scaled).collect();
    }

    let new = node.shape(3)?;
    require(
        new.len() == axes.len(),
        "there must be one size for each axis",
    )?;
    let ratio = |(new, old): (&Dim, &Dim)| match (new.clone() / old).fixed() {
        Some(whole) if old.clone() * whole == *new => Ok(whole as f64),
        _ => Ok(real(new)? / real(old)?),
    };
    let scales = new
        .iter()
        .zip(&old)
        .map(ratio)
        .collect::<Result<Vec<_>>>()?;
    let policies: [(&str, Option<fn(f64, f64) -> f64>); 3] = [
        ("stretch", None),
        ("not_larger", Some(f64::min)),
        ("not_smaller", Some(f64::max)),
    ];
    match node
        .choice("keep_aspect_ratio_policy", &policies)?
        .and_then(|choose| scales.iter().copied().reduce(choose))
    {
        Some(scale) => old
            .iter()
            .map(|old| Ok((Dim::from((scale * real(old)?).round() as usize), scale)))
            .collect(),
        None => Ok(new.into_iter().zip(scales).collect()),
    }
}

/// Keys' cubic convolution kernel, as coefficients from the highest power down: for distances up to one, and up to two.
pub fn cubic_pieces(a: f64) -> [[f64; 4]; 2] {
    [
        [a + 2.0, -a - 3.0, 0.0, 1.0],
        [a, -5.0 * a, 8.0 * a, -4.0 * a],
    ]
}

fn resample(node: &Node, method: Method, input: &Tensor, axis: &Axis) -> Result<Tensor> {
    let stretch = if node.flag("antialias", false) {
        axis.scale.min(1.0)
    } else {
        1.0
    };
    let taps = match method.filter {
        Filter::Nearest(_) => 1,
        Filter::Linear => (stretch.recip().ceil() as usize).saturating_mul(2),
        Filter::Cubic(_) => ((2.0 / stretch).ceil() as usize).saturating_mul(2),
    };
    if axis.new == 0 {
        return input.slice(axis.axis, ..0);
    }
    require(
        axis.old > 0 && taps.saturating_mul(axis.new) <= MAX_TABLE && axis.old <= i32::MAX as usize,
        "the axis is empty, or too long",
    )?;
    let (last, sources) = (
        axis.old as f64 - 1.0,
        Vec::from_iter((0..axis.new).map(|target| method.source(axis, target))),
    );
    let weight = |distance: f64| match method.filter {
        Filter::Nearest(_) => 1.0,
        Filter::Linear => (1.0 - distance).max(0.0),
        Filter::Cubic(a) => cubic_pieces(a).get(distance as usize).map_or(0.0, |piece| {
            piece.iter().fold(0.0, |sum, term| sum * distance + term)
        }),
    };

    let (mut indices, mut weights, excludes_outside) = (
        Vec::new(),
        Vec::new(),
        node.flag("exclude_outside", false) && taps > 1,
    );
    for &source in &sources {
        let first = match method.filter {
            // Scales are `f32`, so a position that is whole or half to that precision is taken to be.
            Filter::Nearest(round) => round((source as f32).into()),
            _ => source.floor() + 1.0 - (taps / 2) as f64,
        };
        let places = (0..taps).map(|tap| first + tap as f64);
        let own = places.clone().map(|place| {
            if excludes_outside && !(0.0..=last).contains(&place) {
                0.0
            } else {
                weight((place - source).abs() * stretch)
            }
        });
        let total: f64 = own.clone().sum();
        weights.extend(own.map(|weight| weight / total));
        indices.extend(places.map(|place| place.clamp(0.0, last) as i32));
    }

    let position = input.axis("resize", axis.axis)? as isize;
    let mut resized = if taps == 1 {
        input.take(&Tensor::new(&indices, &[axis.new])?, position)?
    } else {
        let taken = input.take(
            &Tensor::new(&indices, &[axis.new, taps])?.transpose()?,
            position,
        )?;
        let weights = Tensor::new(&weights, &[axis.new, taps])?
            .cast(input.dtype())?
            .transpose()?;
        taken
            .mul(
                (position + 1..input.rank() as isize)
                    .try_fold(weights, |weights, _| weights.unsqueeze(-1)),
            )?
            .sum(position)?
    };
    if method.coordinates == Coordinates::Crop {
        let is_inside = Vec::from_iter(
            sources
                .iter()
                .map(|source| tensorplan_core::Bool::from((0.0..=last).contains(source))),
        );
        let outside = Tensor::full(
            node.float("extrapolation_value", 0.0),
            input.dtype(),
            [0; 0],
        )?;
        resized = along(&Tensor::new(&is_inside, &[axis.new])?, input, position)?
            .where_(&resized, outside)?;
    }
    Ok(resized)
}
