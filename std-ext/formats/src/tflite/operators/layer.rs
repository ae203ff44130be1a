//! What convolutions and fully connected layers share: weights, a bias and an activation.
//!
//! Images are `[batch, …, channels]`, and weights `[filters, …, channels]`.

use crate::tflite::node::Node;
use crate::tflite::quantized::{Activation, Affine, tabulate};
use crate::tflite::tensor_info::TensorInfo;
use crate::tflite::{require, unusable};
use tensorplan_core::DType;
use tensorplan_core::descriptor::{QuantizedConv, QuantizedWideConv, Window};
use tensorplan_core::fixed_point::Multiplier;
use tensorplan_graph::{Array, ConvOptions, Dim, Result, Tensor};

pub struct Layer {
    pub weights: Tensor,
    pub bias: Option<Tensor>,
    pub arithmetic: Arithmetic,
}

pub enum Arithmetic {
    Float(Activation),
    Integer(Integer),
}

pub struct Integer {
    pub input: Affine,
    pub weight_zero_point: i8,
    /// One, or one for each filter.
    pub multipliers: Vec<Multiplier>,
    pub output: Affine,
}

impl Integer {
    pub fn new(input: Affine, weights: &TensorInfo<'_>, output: Affine) -> Result<Self> {
        let (scales, zero_points) = (weights.checked_scales()?, &weights.zero_points);
        let is_shared = zero_points.iter().all(|&point| point == zero_points[0]);
        let zero_point = i8::try_from(zero_points[0]).ok().filter(|_| is_shared);
        let multiplier = |&scale: &f32| output.multiplier_from(input.product_scale(scale));
        Ok(Self {
            input,
            weight_zero_point: zero_point
                .ok_or_else(|| weights.fault("needs one zero point, which fits i8"))?,
            multipliers: scales.iter().map(multiplier).collect(),
            output,
        })
    }

    fn convolve(
        &self,
        image: &Tensor,
        weights: &Tensor,
        bias: Option<&Tensor>,
        window: [Window; 2],
    ) -> Result<Tensor> {
        let filters = weights.fixed_shape()?[0];
        let bias = match bias {
            Some(bias) if bias.dtype() == DType::I16 => {
                bias.reshape([filters])?.cast(DType::I64)?
            }
            Some(bias) => bias.reshape([filters])?,
            None if self.input.dtype == DType::I16 => {
                Tensor::constant(Array::zeros(DType::I64, &[filters])?)
            }
            None => Tensor::constant(Array::zeros(DType::I32, &[filters])?),
        };
        if self.output.dtype == DType::I8 {
            let conv = QuantizedConv {
                window,
                input_zero_point: self.input.zero_point as i8,
                weight_zero_point: self.weight_zero_point,
                output: self.output.output_range()?,
                residual: None,
            };
            return image.quantized_conv(conv, weights, &bias, &self.multipliers);
        }
        let is_symmetric = self.weight_zero_point == 0
            && self.output.zero_point == 0
            && (self.input.zero_point == 0 || self.input.dtype == DType::I8);
        require(
            is_symmetric,
            "with 16-bit activations, every zero point must be zero",
        )?;
        let conv = QuantizedWideConv {
            window,
            bounds: self.output.bounds.map(|bound| bound as i16),
        };
        tabulate(image, |image| self.input.centred_as(image, DType::I16))?.quantized_wide_conv(
            conv,
            weights,
            &bias,
            &self.multipliers,
        )
    }
}

impl Layer {
    /// The layer of a node with these inputs. A float input gets float weights, whatever
    /// the file stores.
    pub fn new(
        node: &Node<'_>,
        [input, weights, bias]: [usize; 3],
        activation: Activation,
    ) -> Result<Self> {
        if !node.is_quantized(input) {
            let (weights, bias) = (node.floats(weights)?, node.optional_floats(bias)?);
            return Ok(Self {
                weights,
                bias,
                arithmetic: Arithmetic::Float(activation),
            });
        }
        let output = node.result()?.limited(activation)?;
        Ok(Self {
            weights: node.input(weights)?.clone(),
            bias: node.input(bias).ok().cloned(),
            arithmetic: Arithmetic::Integer(Integer::new(
                node.affine(input)?,
                node.info(weights)?,
                output,
            )?),
        })
    }

    /// With a window for each spatial axis.
    pub fn convolve(&self, image: &Tensor, windows: &[Window]) -> Result<Tensor> {
        match &self.arithmetic {
            &Arithmetic::Float(activation) => {
                let weights = self.weights.move_axis(-1, 1)?;
                self.finish(
                    &with_channels_first(image, windows, |image, options| {
                        image.conv(&weights, options)
                    })?,
                    activation,
                )
            }
            Arithmetic::Integer(integer) => {
                let window = windows
                    .try_into()
                    .map_err(|_| unusable("a quantised image must have four axes"))?;
                integer.convolve(image, &self.weights, self.bias.as_ref(), window)
            }
        }
    }

    /// With a matrix of weights, from `[rows, depth]` to `[rows, filters]`.
    pub fn multiply(&self, rows: &Tensor) -> Result<Tensor> {
        require(
            rows.rank() == 2 && self.weights.rank() == 2,
            "the input and the weights must be matrices",
        )?;
        let pixels = |matrix: &Tensor| matrix.unsqueeze(1)?.unsqueeze(1);
        match &self.arithmetic {
            &Arithmetic::Float(activation) => {
                self.finish(&rows.matmul(&self.weights.transpose()?)?, activation)
            }
            Arithmetic::Integer(integer) => integer
                .convolve(
                    &pixels(rows)?,
                    &pixels(&self.weights)?,
                    self.bias.as_ref(),
                    [Window::of(1); 2],
                )?
                .flatten_from(1),
        }
    }

    fn finish(&self, sums: &Tensor, activation: Activation) -> Result<Tensor> {
        match &self.bias {
            Some(bias) => activation.apply(&sums.add(bias.flatten()?)?),
            None => activation.apply(sums),
        }
    }
}

/// Applies a convolution or a pool, which take the channels before the spatial axes.
pub fn with_channels_first(
    image: &Tensor,
    windows: &[Window],
    operation: impl FnOnce(&Tensor, ConvOptions<'_>) -> Result<Tensor>,
) -> Result<Tensor> {
    let options = ConvOptions {
        stride: &Vec::from_iter(windows.iter().map(|window| window.stride)),
        padding: &Vec::from_iter(windows.iter().map(|window| window.padding)),
        dilation: &Vec::from_iter(windows.iter().map(|window| window.dilation)),
    };
    operation(&image.move_axis(-1, 1)?, options)?.move_axis(1, -1)
}

/// The fields of the options that hold the strides of so many axes. The width always comes
/// before the height.
pub fn stride_fields(axes: usize) -> &'static [usize] {
    if axes == 3 { &[1, 3, 2] } else { &[2, 1] }
}

/// The windows over axes of these lengths. All such options start with the padding and the
/// strides, and have any dilations a fixed number of fields after those.
pub fn windows(
    node: &Node<'_>,
    lengths: &[Dim],
    sizes: &[usize],
    dilations_after: Option<usize>,
) -> Result<Vec<Window>> {
    let window = |((length, &size), &field): ((&Dim, &usize), &usize)| {
        let window = Window {
            stride: node.size_option(field, 0)?,
            dilation: dilations_after
                .map_or(Ok(1), |distance| node.size_option(field + distance, 1))?,
            ..Window::of(size)
        };
        let length = match node.option(0, 0u8)? {
            0 if window.stride == 1 => 1,
            0 => length.require_fixed("SAME padding with a stride")?,
            1 => return Ok(window),
            code => {
                return Err(unusable(format!(
                    "the padding {code} is neither SAME nor VALID"
                )));
            }
        };
        window
            .padded_same(length)
            .map_err(|error| unusable(error.to_string()))
    };
    lengths
        .iter()
        .zip(sizes)
        .zip(stride_fields(sizes.len()))
        .map(window)
        .collect()
}
