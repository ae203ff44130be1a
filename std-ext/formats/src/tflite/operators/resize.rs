//! Resizing the height and the width of images.

use super::table::{ANY, Entry, Importer::*, REAL};
use crate::tflite::node::{Node, axes};

use crate::tflite::require;
use tensorplan_core::descriptor::QuantizedResize;
use tensorplan_graph::{Result, Tensor};

const MAX_LENGTH: usize = 1 << 20;

pub const OPERATORS: &[Entry] = &[
    Entry::new("RESIZE_BILINEAR", REAL, One(bilinear)),
    Entry::new("RESIZE_NEAREST_NEIGHBOR", ANY, One(nearest)),
];

/// How one axis is resized.
struct Grid {
    axis: isize,
    input: usize,
    output: usize,
    aligns_corners: bool,
    has_half_pixels: bool,
}

impl Grid {
    /// Of the height and the width. The two flags are in the options from this field on.
    fn both(node: &Node<'_>, field: usize) -> Result<[Self; 2]> {
        let (shape, sizes) = (
            axes::<4>(node.input(0)?, "the input")?,
            node.output_shape(1, 1..3)?,
        );
        require(sizes.len() == 2, "the size must have two elements")?;
        let grid = |axis: usize| {
            let (input, output) = (
                shape[axis].require_fixed("a resize")?,
                sizes[axis - 1].require_fixed("a resize")?,
            );
            let are_sound = [input, output]
                .iter()
                .all(|length| (1..=MAX_LENGTH).contains(length));
            require(are_sound, "a height or a width is not from 1 to 2^20")?;
            let (aligns_corners, has_half_pixels) = (node.flag(field)?, node.flag(field + 1)?);
            Result::<_>::Ok(Self {
                axis: axis as isize,
                input,
                output,
                aligns_corners,
                has_half_pixels,
            })
        };
        Ok([grid(1)?, grid(2)?])
    }

    /// The distance between two results, as a fraction.
    fn step(&self) -> [usize; 2] {
        let corner = usize::from(self.aligns_corners && self.output > 1);
        [self.input - corner, self.output - corner]
    }

    /// Where each result lies in the input, measured from the input's edge if pixels have
    /// centres.
    fn positions(&self) -> impl Iterator<Item = f32> + Clone {
        let ([input, output], offset) = (self.step(), if self.has_half_pixels { 0.5 } else { 0.0 });
        (0..self.output).map(move |index| (index as f32 + offset) * (input as f32 / output as f32))
    }

    fn indices(&self, indices: impl Iterator<Item = i64>) -> Result<Tensor> {
        let inside = indices.map(|index| index.clamp(0, self.input as i64 - 1) as i32);
        Tensor::new(&Vec::from_iter(inside), &[self.output])
    }

    fn nearest(&self, image: &Tensor) -> Result<Tensor> {
        let round = if self.aligns_corners {
            f32::round
        } else {
            f32::floor
        };
        let (indices, factor) = (
            self.positions().map(|position| round(position) as i64),
            self.output / self.input,
        );
        let mut repeated = (0..self.output).map(|index| (index / factor.max(1)) as i64);
        match factor * self.input == self.output && indices.clone().eq(&mut repeated) {
            true => image.repeat(self.axis, factor),
            false => image.take(&self.indices(indices)?, self.axis),
        }
    }

    fn linear(&self, image: &Tensor) -> Result<Tensor> {
        let offset = if self.has_half_pixels { 0.5 } else { 0.0 };
        let positions = self
            .positions()
            .map(|position| (position - offset).max(0.0));
        let side = |round: fn(f32) -> f32| {
            image.take(
                &self.indices(positions.clone().map(|position| round(position) as i64))?,
                self.axis,
            )
        };
        let shape = &[self.output, 1, 1][..4 - self.axis as usize];
        let weights = Tensor::new(&Vec::from_iter(positions.clone().map(f32::fract)), shape)?;
        side(f32::floor)?
            .mul(weights.neg()?.add(1))?
            .add(side(f32::ceil)?.mul(weights))
    }

    /// The first position and the step, in fixed point.
    fn sampling(&self) -> [i32; 2] {
        let ([input, output], unit) = (self.step(), 1 << QuantizedResize::FRACTION_BITS);
        let step = ((unit as usize * input + output / 2) / output) as i32;
        [
            if self.has_half_pixels {
                step / 2 - unit / 2
            } else {
                0
            },
            step,
        ]
    }
}

fn nearest(node: &Node<'_>) -> Result<Tensor> {
    let [rows, columns] = Grid::both(node, 0)?;
    rows.nearest(&columns.nearest(node.input(0)?)?)
}

fn bilinear(node: &Node<'_>) -> Result<Tensor> {
    let (image, [rows, columns]) = (node.input(0)?, Grid::both(node, 2)?);
    if !node.is_quantized(0) {
        return rows.linear(&columns.linear(image)?);
    }
    let [[top, row_step], [left, column_step]] = [rows.sampling(), columns.sampling()];
    let resize = QuantizedResize {
        starts: [top, left],
        steps: [row_step, column_step],
    };
    image.quantized_resize(resize, [rows.output, columns.output])
}
