//! Resizing the height and the width of images.

use super::table::{ANY, Entry, Importer::*, REAL};
use crate::tflite::node::{Node, axes};
use crate::tflite::quantized::fixed;
use crate::tflite::require;
use tensorplan_core::DType;
use tensorplan_graph::{Result, Tensor};

const MAX_LENGTH: usize = 1 << 20;

/// Quantised images are sampled at multiples of one over this.
const UNIT: i64 = 1 << 10;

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

/// For each result along an axis, the elements on either side, and the second one's weight.
struct Neighbours {
    indices: [Tensor; 2],
    weights: Tensor,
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

    fn weights_shape(&self) -> Vec<usize> {
        [self.output, 1, 1][..4 - self.axis as usize].to_vec()
    }

    fn real_neighbours(&self) -> Result<Neighbours> {
        let offset = if self.has_half_pixels { 0.5 } else { 0.0 };
        let positions = self
            .positions()
            .map(|position| (position - offset).max(0.0));
        let indices = |round: fn(f32) -> f32| {
            self.indices(positions.clone().map(|position| round(position) as i64))
        };
        Ok(Neighbours {
            indices: [indices(f32::floor)?, indices(f32::ceil)?],
            weights: Tensor::new(
                &Vec::from_iter(positions.map(f32::fract)),
                &self.weights_shape(),
            )?,
        })
    }

    fn integer_neighbours(&self) -> Result<Neighbours> {
        let [input, output] = self.step().map(|length| length as i64);
        let step = (UNIT * input + output / 2) / output;
        let start = if self.has_half_pixels {
            step / 2 - UNIT / 2
        } else {
            0
        };
        let positions = (0..self.output as i64).map(|index| (start + index * step).max(0));
        let indices =
            |bias: i64| self.indices(positions.clone().map(|position| (position + bias) / UNIT));
        Ok(Neighbours {
            indices: [indices(0)?, indices(UNIT - 1)?],
            weights: Tensor::new(
                &Vec::from_iter(positions.map(|position| position % UNIT)),
                &self.weights_shape(),
            )?,
        })
    }
}

impl Neighbours {
    /// The mean of `side` of either neighbour, with weights that add up to `whole`.
    fn blend(&self, whole: i64, side: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
        let rest = self.weights.neg()?.add(whole)?;
        side(&self.indices[0])?
            .mul(rest)?
            .add(side(&self.indices[1])?.mul(&self.weights)?)
    }
}

fn nearest(node: &Node<'_>) -> Result<Tensor> {
    let [rows, columns] = Grid::both(node, 0)?;
    rows.nearest(&columns.nearest(node.input(0)?)?)
}

fn bilinear(node: &Node<'_>) -> Result<Tensor> {
    let (image, [rows, columns]) = (node.input(0)?, Grid::both(node, 2)?);
    if !node.is_quantized(0) {
        let wider = columns
            .real_neighbours()?
            .blend(1, |indices| image.take(indices, 2))?;
        return rows
            .real_neighbours()?
            .blend(1, |indices| wider.take(indices, 1));
    }
    // Gathering all four neighbours keeps every stored tensor as narrow as the image.
    let (rows, columns) = (rows.integer_neighbours()?, columns.integer_neighbours()?);
    let sums = rows.blend(UNIT, |row| {
        let lines = image.take(row, 1)?;
        columns.blend(UNIT, |column| lines.take(column, 2)?.cast(DType::I64))
    })?;
    fixed::rounding_shift(&sums, 2 * UNIT.ilog2())?.cast(image.dtype())
}
