//! The int8 operators as their specification reads, in wide integers.

use tensorplan::core::descriptor::{PoolKind, QuantizedAdd, QuantizedConv, QuantizedPool, Window};
use tensorplan::core::fixed_point::{Multiplier, OutputRange};

/// An NHWC tensor.
#[derive(Clone, Debug)]
pub struct Image {
    pub shape: [usize; 4],
    pub data: Vec<i8>,
}

impl Image {
    pub fn from_fn(shape: [usize; 4], mut element: impl FnMut([usize; 4]) -> i8) -> Self {
        let [_, height, width, depth] = shape;
        let index = |at: usize| {
            [
                at / depth / width / height,
                at / depth / width % height,
                at / depth % width,
                at % depth,
            ]
        };
        Self {
            shape,
            data: (0..shape.iter().product())
                .map(|at| element(index(at)))
                .collect(),
        }
    }

    /// Axes of size one broadcast.
    fn at(&self, index: [usize; 4]) -> i64 {
        let position = index
            .iter()
            .zip(self.shape)
            .fold(0, |position, (index, size)| position * size + index % size);
        self.data[position].into()
    }

    /// The shape of a sweep over this image, with this many channels.
    fn swept(&self, window: &[Window; 2], channels: usize) -> [usize; 4] {
        let positions = |axis: usize| {
            let Window {
                size,
                stride,
                dilation,
                padding,
            } = window[axis];
            let length = self.shape[1 + axis] + padding[0] + padding[1];
            (0..)
                .take_while(|position| position * stride + (size - 1) * dilation < length)
                .count()
        };
        [self.shape[0], positions(0), positions(1), channels]
    }

    /// Each tap of the window at a position that is not on padding, with the pixel under it.
    fn taps(&self, window: &[Window; 2], position: [usize; 2]) -> Vec<([usize; 2], [usize; 2])> {
        let along = |axis: usize| {
            let Window {
                size,
                stride,
                dilation,
                padding,
            } = window[axis];
            let source = move |tap: usize| {
                (position[axis] * stride + tap * dilation).checked_sub(padding[0])
            };
            (0..size).filter_map(move |tap| {
                Some((tap, source(tap).filter(|&at| at < self.shape[1 + axis])?))
            })
        };
        along(0)
            .flat_map(|(row_tap, y)| {
                along(1).map(move |(column_tap, x)| ([row_tap, column_tap], [y, x]))
            })
            .collect()
    }
}

fn divide_half_away(dividend: i64, divisor: i64) -> i64 {
    dividend.signum() * ((2 * dividend.abs() + divisor) / (2 * divisor))
}

fn scale(value: i64, Multiplier { mantissa, exponent }: Multiplier) -> i64 {
    let shifted = i32::try_from(value << exponent.max(0)).expect("the case stays within 32 bits");
    let half_up = (i64::from(shifted) * i64::from(mantissa) + (1 << 30)).div_euclid(1 << 31);
    divide_half_away(half_up, 1 << (-exponent).max(0))
}

fn finish(value: i64, range: OutputRange) -> i8 {
    (value + i64::from(range.zero_point)).clamp(range.min.into(), range.max.into()) as i8
}

pub fn conv(
    conv: &QuantizedConv,
    image: &Image,
    weights: &Image,
    bias: &[i32],
    multipliers: &[Multiplier],
) -> Image {
    let [filters, _, _, depth] = weights.shape;
    let group_filters = filters / (image.shape[3] / depth);
    Image::from_fn(
        image.swept(&conv.window, filters),
        |[batch, y, x, filter]| {
            let mut sum = i64::from(bias[filter]);
            for ([row_tap, column_tap], [y, x]) in image.taps(&conv.window, [y, x]) {
                for channel in 0..depth {
                    let input = image.at([batch, y, x, filter / group_filters * depth + channel]);
                    let weight = weights.at([filter, row_tap, column_tap, channel]);
                    sum += (input - i64::from(conv.input_zero_point))
                        * (weight - i64::from(conv.weight_zero_point));
                }
            }
            finish(
                scale(sum, multipliers[filter % multipliers.len()]),
                conv.output,
            )
        },
    )
}

pub fn add(add: &QuantizedAdd, inputs: [&Image; 2]) -> Image {
    Image::from_fn(
        [0, 1, 2, 3].map(|axis| inputs[0].shape[axis].max(inputs[1].shape[axis])),
        |index| {
            let term = |side: usize| {
                let summand = add.summands[side];
                scale(
                    (inputs[side].at(index) - i64::from(summand.zero_point)) << 20,
                    summand.multiplier,
                )
            };
            finish(scale(term(0) + term(1), add.multiplier), add.output)
        },
    )
}

pub fn pool(pool: &QuantizedPool, image: &Image) -> Image {
    Image::from_fn(
        image.swept(&pool.window, image.shape[3]),
        |[batch, y, x, channel]| {
            let taps = image.taps(&pool.window, [y, x]);
            let values = taps
                .iter()
                .map(|&(_, [y, x])| image.at([batch, y, x, channel]));
            let value = match pool.kind {
                PoolKind::Average => divide_half_away(values.sum(), taps.len().max(1) as i64),
                PoolKind::Max => values.max().unwrap_or(-128),
            };
            finish(value, OutputRange::new(0, pool.output.min, pool.output.max))
        },
    )
}
