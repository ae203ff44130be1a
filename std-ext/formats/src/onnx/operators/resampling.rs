//! Resizing one axis, from a table of the elements that each result is made of.

use super::prelude::*;

/// The most entries in the table for one axis.
const MAX_TABLE: usize = 1 << 24;

type Rounding = fn(f64) -> f64;

#[derive(Clone, Copy, PartialEq)]
pub enum Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    HalfPixelForNearest,
    AlignCorners,
    Asymmetric,
    Crop,
}

#[derive(Clone, Copy)]
pub enum Filter {
    Nearest(Rounding),
    Linear,
    Cubic(f64),
}

#[derive(Clone, Copy)]
pub struct Method {
    pub coordinates: Coordinates,
    pub filter: Filter,
}

/// One axis, before and after.
pub struct Axis {
    pub axis: isize,
    pub old: usize,
    pub new: usize,
    pub scale: f64,
    pub region: [f64; 2],
}

impl Method {
    pub fn of(node: &Node) -> Result<Self> {
        use Coordinates::*;
        let is_old = node.opset() < 11;
        let roundings: [(&str, Rounding); 4] = [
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
    pub fn repetition(self, scale: f64) -> Option<usize> {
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

/// Keys' cubic convolution kernel, as coefficients from the highest power down: for distances up to one, and up to two.
pub fn cubic_pieces(a: f64) -> [[f64; 4]; 2] {
    [
        [a + 2.0, -a - 3.0, 0.0, 1.0],
        [a, -5.0 * a, 8.0 * a, -4.0 * a],
    ]
}

pub fn resample(node: &Node, method: Method, input: &Tensor, axis: &Axis) -> Result<Tensor> {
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
    let table = [axis.new, taps];
    let mut resized = weighted_sum(
        input,
        position,
        &Tensor::new(&indices, &table)?,
        &Tensor::new(&weights, &table)?,
    )?;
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

/// Applies tables of `[results, taps]` along an axis. A few taps fuse into one map, and more are reduced.
fn weighted_sum(input: &Tensor, axis: isize, indices: &Tensor, weights: &Tensor) -> Result<Tensor> {
    let (taps, weights) = (
        indices.fixed_shape()?[1] as isize,
        weights.cast(input.dtype())?,
    );
    let term = |tap| {
        input.take(&indices.select(1, tap)?, axis)?.mul(along(
            &weights.select(1, tap)?,
            input,
            axis,
        ))
    };
    match taps {
        1 => input.take(&indices.squeeze(1)?, axis),
        2..=4 => (1..taps).try_fold(term(0)?, |sum, tap| sum.add(term(tap))),
        _ => {
            let weights = (axis + 1..input.rank() as isize)
                .try_fold(weights, |weights, _| weights.unsqueeze(-1));
            input.take(indices, axis)?.mul(weights)?.sum(axis + 1)
        }
    }
}
