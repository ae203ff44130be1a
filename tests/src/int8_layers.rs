//! Random int8 layers, recorded into a program beside their naive results.

use crate::int8_reference::{self as reference, Image};
use fastrand::Rng;
use tensorplan::core::descriptor::{PoolKind, QuantizedAdd, QuantizedConv, QuantizedPool, Window};
use tensorplan::core::fixed_point::{Multiplier, OutputRange};
use tensorplan::{Array, DType, FunctionBuilder, Program, Tensor};

/// Independent layers, each with its own inputs and output.
pub struct Layers {
    pub program: Program,
    pub inputs: Vec<Array>,
    expected: Vec<(Array, String)>,
}

impl Layers {
    pub fn random(seed: u64, count: usize) -> Self {
        let mut draw = Draw {
            random: Rng::with_seed(seed),
            builder: FunctionBuilder::default(),
            inputs: Vec::new(),
            story: String::new(),
        };
        let mut expected = Vec::new();
        for index in 0..count {
            let (tensor, image) = match draw.random.u8(..10) {
                0 => draw.pool(),
                1 => draw.add_alone(),
                _ => draw.conv(),
            };
            draw.builder.output(&format!("y{index}"), &tensor);
            expected.push((array(&image), std::mem::take(&mut draw.story)));
        }
        Self {
            program: draw.builder.finish().unwrap().into(),
            inputs: draw.inputs,
            expected,
        }
    }

    pub fn assert_matches(&self, outputs: &[Array], device: &str) {
        assert_eq!(outputs.len(), self.expected.len());
        for (output, (expected, story)) in outputs.iter().zip(&self.expected) {
            assert!(
                output == expected,
                "on {device}: {story}\n{:?}\n{:?}",
                output.as_slice::<i8>(),
                expected.as_slice::<i8>()
            );
        }
    }
}

fn array(image: &Image) -> Array {
    Array::new(&image.data, &image.shape).unwrap()
}

type Value = (Tensor, Image);

struct Draw {
    random: Rng,
    builder: FunctionBuilder,
    inputs: Vec<Array>,
    /// What was drawn for the current layer.
    story: String,
}

impl Draw {
    fn one_in(&mut self, chances: u8) -> bool {
        self.random.u8(..chances) == 0
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// Counts around every tile and vector width.
    fn channels(&mut self) -> usize {
        if self.random.bool() {
            self.random.usize(1..20)
        } else {
            self.one_of(&[1, 2, 3, 4, 8, 16, 24, 32, 40, 48, 64, 65, 96])
        }
    }

    fn image(&mut self, shape: [usize; 4], least: i8) -> Image {
        // Extremes make sums as large as they get.
        let constant = self.one_in(12).then(|| self.one_of(&[least, i8::MAX]));
        Image::from_fn(shape, |_| {
            constant.unwrap_or_else(|| self.random.i8(least..))
        })
    }

    fn input(&mut self, image: Image) -> Value {
        self.inputs.push(array(&image));
        (
            self.builder
                .input(&format!("x{}", self.inputs.len()), DType::I8, image.shape)
                .unwrap(),
            image,
        )
    }

    fn range(&mut self) -> OutputRange {
        let zero_point = self.random.i8(..);
        match self.random.u8(..6) {
            0 => OutputRange::new(zero_point, zero_point, self.random.i8(zero_point..)),
            1 => OutputRange::new(zero_point, self.random.i8(..0), self.random.i8(0..)),
            2 | 3 => OutputRange::full(i8::MIN),
            _ => OutputRange::full(zero_point),
        }
    }

    /// A window, and the length of an axis that it fits.
    fn window(&mut self, is_pointwise: bool) -> (Window, usize) {
        let length = if self.one_in(5) {
            1
        } else {
            self.random.usize(1..13)
        };
        if is_pointwise || self.one_in(6) {
            return (Window::of(1), length);
        }
        let size = self.one_of(&[1, 2, 3, 3, 3, 4, 5, 9]);
        let window = Window {
            stride: self.one_of(&[1, 1, 2, 3]),
            dilation: self.one_of(&[1, 1, 1, 2, 3]),
            ..Window::of(size)
        };
        let padding = match self.random.u8(..3) {
            0 => return (window.padded_same(length).unwrap(), length),
            1 => [0, 0],
            _ => [self.random.usize(..4), self.random.usize(..4)],
        };
        (
            Window { padding, ..window },
            length + ((size - 1) * window.dilation).saturating_sub(padding[0] + padding[1]),
        )
    }

    fn conv(&mut self) -> Value {
        let (is_dense, is_pointwise) = (self.one_in(6), self.one_in(5));
        let [(rows, height), (columns, width)] = [(); 2].map(|()| {
            if is_dense {
                (Window::of(1), 1)
            } else {
                self.window(is_pointwise)
            }
        });
        let (groups, depth, group_filters) = match self.random.u8(..6) {
            _ if is_dense => (1, self.random.usize(1..1200), self.channels()),
            0 | 1 => (self.channels(), 1, self.one_of(&[1, 1, 1, 2, 3])),
            2 => (
                self.random.usize(2..5),
                self.random.usize(2..10),
                self.random.usize(1..20),
            ),
            _ => (
                1,
                self.channels().min(400 / (rows.size * columns.size)),
                self.channels(),
            ),
        };
        let (filters, batch) = (groups * group_filters, self.one_of(&[1, 1, 1, 2, 3]));
        let image = self.image([batch, height, width, groups * depth], i8::MIN);
        let (source, image) = self.input(image);
        let least_weight = if self.one_in(10) { -128 } else { -127 };
        let weights = self.image([filters, rows.size, columns.size, depth], least_weight);
        let weight_tensor = if self.one_in(25) {
            self.input(weights.clone()).0
        } else {
            Tensor::constant(array(&weights))
        };

        let typical = 1.0 / 70.0 / ((rows.size * columns.size * depth) as f64).sqrt();
        let (has_dead_channels, has_large_multipliers) = (self.one_in(8), self.one_in(12));
        let multipliers: Vec<_> = (0..self.one_of(&[1, filters, filters]))
            .map(|_| match self.random.u8(..4) {
                0 if has_dead_channels => 0.5f64.powf(20.0 + 15.0 * self.random.f64()),
                0 if has_large_multipliers => 0.4 + 3.0 * self.random.f64(),
                // A power of two makes ties common.
                1 => 2f64.powi(typical.log2() as i32),
                _ => typical * (0.2 + self.random.f64()),
            })
            .map(Multiplier::from_real)
            .collect();
        let bias_bound = if has_dead_channels && !has_large_multipliers {
            1 << 30
        } else {
            5000
        };
        let bias: Vec<_> = (0..filters)
            .map(|_| self.random.i32(-bias_bound..bias_bound) >> self.one_of(&[0, 16]))
            .collect();
        let conv = QuantizedConv {
            window: [rows, columns],
            input_zero_point: self.random.i8(..),
            weight_zero_point: if self.one_in(25) {
                self.random.i8(..)
            } else {
                0
            },
            output: self.range(),
            residual: None,
        };
        self.story = format!(
            "{conv:?} of {:?} by {:?}, {} multipliers",
            image.shape,
            weights.shape,
            multipliers.len()
        );
        let bias_tensor = Tensor::constant(Array::new(&bias, &[filters]).unwrap());
        let tensor = source
            .quantized_conv(conv, &weight_tensor, &bias_tensor, &multipliers)
            .unwrap();
        let result = (
            tensor,
            reference::conv(&conv, &image, &weights, &bias, &multipliers),
        );
        match self.random.u8(..8) {
            0 if result.1.shape == image.shape => self.add(result, (source, image)),
            0 | 1 => {
                let residual = self.image(result.1.shape, i8::MIN);
                let residual = self.input(residual);
                self.add(result, residual)
            }
            _ => result,
        }
    }

    fn add_alone(&mut self) -> Value {
        let shape = [
            self.random.usize(1..3),
            self.random.usize(1..6),
            self.random.usize(1..6),
            self.channels(),
        ];
        let [left, right] = [(); 2].map(|()| {
            let shape = shape.map(|size| if self.one_in(8) { 1 } else { size });
            let image = self.image(shape, i8::MIN);
            if self.one_in(5) {
                (Tensor::constant(array(&image)), image)
            } else {
                self.input(image)
            }
        });
        self.add(left, right)
    }

    fn add(&mut self, first: Value, second: Value) -> Value {
        let (left, right) = if self.random.bool() {
            (first, second)
        } else {
            (second, first)
        };
        let mut scale = || match self.random.u8(..12) {
            0 => 0.5f32.powi(self.random.i32(..20).max(0)),
            1..4 => 0.25,
            _ => 0.05 + self.random.f32(),
        };
        let [left_scale, right_scale, output_scale] = [scale(), scale(), scale()];
        let inputs = [
            (left_scale, self.random.i8(..)),
            (right_scale, self.random.i8(..)),
        ];
        let add = QuantizedAdd::new(
            inputs,
            output_scale * self.one_of(&[1.0, 2.0, 2.0, 64.0]),
            self.range(),
        );
        self.story += &format!(", {add:?} of {:?} and {:?}", left.1.shape, right.1.shape);
        (
            left.0.quantized_add(add, &right.0).unwrap(),
            reference::add(&add, [&left.1, &right.1]),
        )
    }

    fn pool(&mut self) -> Value {
        let [(rows, height), (columns, width)] = [(); 2].map(|()| self.window(false));
        let shape = [self.random.usize(1..3), height, width, self.channels()];
        let image = self.image(shape, i8::MIN);
        let (source, image) = self.input(image);
        let pool = QuantizedPool {
            kind: self.one_of(&[PoolKind::Average, PoolKind::Max]),
            window: [rows, columns],
            output: self.range(),
        };
        self.story = format!("{pool:?} of {shape:?}");
        (
            source.quantized_pool(pool).unwrap(),
            reference::pool(&pool, &image),
        )
    }
}
