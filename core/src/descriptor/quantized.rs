//! TensorFlow Lite's int8 operators. Images are `[batch, height, width, channels]`.

use super::operands::{expect_defined, expect_shape};
use super::{
    OperandSet, QuantizedBinary, QuantizedCurve, QuantizedResize, QuantizedSum, QuantizedWideConv,
    QuantizedWidePool, QuantizedWideSoftmax, Window,
};
use crate::fixed_point::{Multiplier, OutputRange};
use crate::tensor::Layout;
use crate::{DType, ErrorKind, Result};
use bytemuck::{Pod, Zeroable};

/// One of the quantised operators. Its operands are dense.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[allow(missing_docs)]
pub enum Quantized {
    Conv(QuantizedConv),
    Add(QuantizedAdd),
    Pool(QuantizedPool),
    Softmax(QuantizedSoftmax),
    WideConv(QuantizedWideConv),
    WidePool(QuantizedWidePool),
    WideSoftmax(QuantizedWideSoftmax),
    /// For each element of the first input, whose dtype has one byte, the entry of the second
    /// that this byte indexes. The table has 256 entries, of up to four bytes.
    Lookup,
    Binary(QuantizedBinary),
    Sum(QuantizedSum),
    Resize(QuantizedResize),
    Curve(QuantizedCurve),
}

impl Quantized {
    /// The name, for messages and reports.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Conv(_) => "quantized convolution",
            Self::Add(_) => "quantized add",
            Self::Pool(_) | Self::WidePool(_) => "quantized pool",
            Self::Softmax(_) | Self::WideSoftmax(_) => "quantized softmax",
            Self::WideConv(_) => "16-bit convolution",
            Self::Lookup => "lookup",
            Self::Binary(_) => "quantized arithmetic",
            Self::Sum(_) => "quantized sum",
            Self::Resize(_) => "quantized resize",
            Self::Curve(_) => "16-bit curve",
        }
    }

    /// The number of inputs.
    pub fn inputs(&self) -> usize {
        match self {
            Self::Conv(conv) => 4 + usize::from(conv.residual.is_some()),
            Self::WideConv(_) => 4,
            Self::Add(_) | Self::Lookup | Self::Binary(_) | Self::Curve(_) => 2,
            Self::Pool(_)
            | Self::Softmax(_)
            | Self::Sum(_)
            | Self::Resize(_)
            | Self::WidePool(_)
            | Self::WideSoftmax(_) => 1,
        }
    }

    pub(super) fn check_fields(&self) -> Result<()> {
        match self {
            Self::Conv(conv) => conv.check_fields(),
            Self::Add(add) => add.check_fields(),
            Self::Pool(pool) => pool.check_fields(),
            Self::Softmax(softmax) => softmax.check_fields(),
            Self::WideConv(QuantizedWideConv { window, bounds })
            | Self::WidePool(QuantizedWidePool { window, bounds, .. }) => {
                window.iter().try_for_each(Window::check_fields)?;
                check_bounds(*bounds)
            }
            Self::Binary(QuantizedBinary {
                fraction_bits: bits,
                ..
            })
            | Self::Curve(QuantizedCurve { shift: bits, .. }) => {
                ErrorKind::InvalidProblem("a shift is by 32 bits or more").unless(*bits < 32)
            }
            Self::Lookup | Self::Sum(_) | Self::Resize(_) | Self::WideSoftmax(_) => Ok(()),
        }
    }

    pub(super) fn check(&self, inputs: &[Layout<'_>], output: Layout<'_>) -> Result<()> {
        match self {
            Self::Conv(conv) => conv.check(inputs, output),
            Self::Add(_) => QuantizedAdd::check(&[inputs[0], inputs[1], output]),
            Self::Pool(pool) => pool.check(inputs[0], output),
            Self::Softmax(_) => QuantizedSoftmax::check(inputs[0], output),
            Self::WideConv(conv) => conv.check(inputs, output),
            Self::WidePool(pool) => pool.check(inputs[0], output),
            Self::WideSoftmax(_) => QuantizedWideSoftmax::check(inputs[0], output),
            Self::Lookup => check_lookup(inputs[0], inputs[1], output),
            Self::Binary(_) => QuantizedBinary::check(inputs, output),
            Self::Sum(_) => QuantizedSum::check(inputs[0], output),
            Self::Resize(_) => QuantizedResize::check(inputs[0], output),
            Self::Curve(_) => QuantizedCurve::check(inputs, output),
        }
    }
}

/// A convolution with its bias, requantising, activation and residual add.
///
/// | Input | Dtype | Shape |
/// |---|---|---|
/// | image | i8 | `[batch, height, width, channels]` |
/// | weights | i8 | `[filters, window height, window width, channels / groups]` |
/// | bias | i32 | `[filters]` |
/// | multipliers | i32 | `[filters, 2]` or `[1, 2]`: each row is a [`Multiplier`] |
/// | residual, if any | i8 | that of the output |
///
/// The number of groups follows from the shapes. A depthwise convolution has one
/// channel per group, and a fully connected layer is a 1×1 window on 1×1 images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct QuantizedConv {
    /// The window along the height and along the width.
    pub window: [Window; 2],
    /// The image's zero point, which is also the value of the padding.
    pub input_zero_point: i8,
    /// The weights' zero point.
    pub weight_zero_point: i8,
    /// The range of the convolution's result.
    pub output: OutputRange,
    /// An add of that result (left) and the residual input (right).
    pub residual: Option<QuantizedAdd>,
}

impl QuantizedConv {
    /// The weights, the bias and the multipliers.
    pub const PARAMETERS: OperandSet = OperandSet::NONE.with(1).with(2).with(3);

    /// The shape of the output for an image and weights of these shapes.
    pub fn output_shape(&self, image: &[usize], weights: &[usize]) -> Result<[usize; 4]> {
        convolved_shape(&self.window, image, weights)
    }

    fn check_fields(&self) -> Result<()> {
        self.window.iter().try_for_each(Window::check_fields)?;
        check_range(self.output)?;
        self.residual
            .iter()
            .try_for_each(QuantizedAdd::check_fields)
    }

    fn check(&self, inputs: &[Layout<'_>], output: Layout<'_>) -> Result<()> {
        let dtypes = [DType::I8, DType::I8, DType::I32, DType::I32, DType::I8];
        for (input, dtype) in inputs.iter().zip(dtypes) {
            ErrorKind::expect_dtype(dtype, input.dtype())?;
        }
        ErrorKind::expect_dtype(DType::I8, output.dtype())?;
        check_convolution_shapes(&self.window, inputs, output)
    }
}

/// The sum of two i8 tensors of one shape, each with its own scale and zero point.
///
/// ```
/// use tensorplan_core::{descriptor::QuantizedAdd, fixed_point::OutputRange};
///
/// let add = QuantizedAdd::new([(0.5, 0), (0.25, 0)], 1.0, OutputRange::full(0));
/// assert_eq!(add.apply(10, 8), 7);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct QuantizedAdd {
    /// How each input is brought to the common scale.
    pub summands: [Summand; 2],
    /// From the common scale to the output's.
    pub multiplier: Multiplier,
    /// The range of the result.
    pub output: OutputRange,
}

/// One input of a [`QuantizedAdd`] or a [`QuantizedBinary`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Summand {
    /// Within the range of its dtype.
    pub zero_point: i32,
    /// In a sum, at most one half.
    pub multiplier: Multiplier,
}

impl QuantizedAdd {
    /// The bits of fraction that inputs are given before they are scaled.
    pub const FRACTION_BITS: u32 = 20;

    /// The add for inputs of these scales and zero points.
    pub fn new(inputs: [(f32, i8); 2], output_scale: f32, output: OutputRange) -> Self {
        let common = 2.0 * f64::from(inputs[0].0.max(inputs[1].0));
        let unit = f64::from(1 << Self::FRACTION_BITS);
        Self {
            summands: inputs.map(|(scale, zero_point)| Summand {
                zero_point: zero_point.into(),
                multiplier: Multiplier::from_real(f64::from(scale) / common),
            }),
            multiplier: Multiplier::from_real(common / (unit * f64::from(output_scale))),
            output,
        }
    }

    /// The same add with its inputs in the other order.
    pub fn swapped(self) -> Self {
        Self {
            summands: [self.summands[1], self.summands[0]],
            ..self
        }
    }

    /// The result for one pair of elements.
    #[inline(always)]
    pub fn apply(&self, left: i8, right: i8) -> i8 {
        let sum = self.summands[0]
            .apply(left)
            .wrapping_add(self.summands[1].apply(right));
        self.output.finish(self.multiplier.apply(sum))
    }

    fn check_fields(&self) -> Result<()> {
        ErrorKind::InvalidProblem("a zero point is outside the range of i8").unless(
            self.summands
                .iter()
                .all(|summand| i8::try_from(summand.zero_point).is_ok()),
        )?;
        check_range(self.output)
    }

    fn check(operands: &[Layout<'_>]) -> Result<()> {
        operands.iter().try_for_each(|operand| {
            ErrorKind::expect_dtype(DType::I8, operand.dtype())?;
            expect_shape(operands[0].shape(), operand.shape())
        })
    }
}

impl Summand {
    /// An element at the common scale.
    #[inline(always)]
    pub fn apply(&self, element: i8) -> i32 {
        let centred = i32::from(element).wrapping_sub(self.zero_point);
        self.multiplier
            .apply(centred << QuantizedAdd::FRACTION_BITS)
    }
}

/// How a pool combines the elements under its window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum PoolKind {
    /// The mean, rounded half away from zero.
    Average,
    /// The greatest.
    Max,
}

/// A pool of an i8 image, which keeps its scale. Padding takes no part in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct QuantizedPool {
    /// How elements are combined.
    pub kind: PoolKind,
    /// The window along the height and along the width.
    pub window: [Window; 2],
    /// The clamp of the result. The zero point is not used.
    pub output: OutputRange,
}

impl QuantizedPool {
    /// The shape of the output for an image of this shape.
    pub fn output_shape(&self, image: &[usize]) -> Result<[usize; 4]> {
        swept_shape(&self.window, image)
    }

    fn check_fields(&self) -> Result<()> {
        self.window.iter().try_for_each(Window::check_fields)?;
        check_range(self.output)
    }

    fn check(&self, image: Layout<'_>, output: Layout<'_>) -> Result<()> {
        ErrorKind::expect_dtype(DType::I8, image.dtype())?;
        ErrorKind::expect_dtype(DType::I8, output.dtype())?;
        expect_shape(&self.output_shape(image.shape())?, output.shape())
    }
}

/// A softmax along the last axis of an i8 tensor. The output is i8 with scale
/// 2⁻⁸ and zero point −128, or i16 with scale 2⁻¹⁶ and zero point −32768.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct QuantizedSoftmax {
    /// From a difference of two inputs to an exponent in Q5.26.
    pub multiplier: Multiplier,
}

impl QuantizedSoftmax {
    /// The softmax of `beta · x`, for an input of this scale.
    pub fn new(beta: f32, input_scale: f32) -> Self {
        let real = f64::from(beta) * f64::from(input_scale) * f64::from(1 << 26);
        Self {
            multiplier: Multiplier::from_real(real.min(i32::MAX.into())),
        }
    }

    fn check_fields(&self) -> Result<()> {
        let Multiplier { mantissa, exponent } = self.multiplier;
        ErrorKind::InvalidProblem("a softmax's beta times its input scale must exceed 2^-27")
            .unless(mantissa > 0 && (0..32).contains(&exponent))
    }

    fn check(input: Layout<'_>, output: Layout<'_>) -> Result<()> {
        ErrorKind::expect_dtype(DType::I8, input.dtype())?;
        if output.dtype() != DType::I16 {
            ErrorKind::expect_dtype(DType::I8, output.dtype())?;
        }
        ErrorKind::InvalidAxis { axis: -1, rank: 0 }.unless(input.rank() > 0)?;
        expect_shape(input.shape(), output.shape())
    }
}

pub(super) fn check_convolution_shapes(
    window: &[Window; 2],
    inputs: &[Layout<'_>],
    output: Layout<'_>,
) -> Result<()> {
    let [image, weights, bias, multipliers] = [0, 1, 2, 3].map(|input| inputs[input].shape());
    let shape = convolved_shape(window, image, weights)?;
    let (channels, filters, group_channels) = (image[3], weights[0], weights[3]);
    ErrorKind::InvalidProblem("a convolution needs at least one channel and one filter")
        .unless(channels > 0 && filters > 0 && group_channels > 0)?;
    let what = "input channels, by the weights";
    ErrorKind::SizeMismatch {
        what,
        expected: group_channels,
        got: channels,
    }
    .unless(channels % group_channels == 0)?;
    ErrorKind::InvalidProblem("the filters do not divide evenly among the groups")
        .unless(filters % (channels / group_channels) == 0)?;
    ErrorKind::expect_size("height of the weights", window[0].size, weights[1])?;
    ErrorKind::expect_size("width of the weights", window[1].size, weights[2])?;
    ErrorKind::expect_size("rank of the bias", 1, bias.len())?;
    ErrorKind::expect_size("length of the bias", filters, bias[0])?;
    ErrorKind::InvalidProblem("the multipliers must be [1, 2] or [filters, 2]")
        .unless(multipliers == [1, 2] || multipliers == [filters, 2])?;
    let mut results = inputs[4..].iter().chain([&output]);
    results.try_for_each(|result| expect_shape(&shape, result.shape()))
}

fn check_lookup(keys: Layout<'_>, table: Layout<'_>, output: Layout<'_>) -> Result<()> {
    expect_defined("lookup", keys.dtype(), keys.dtype().size() == 1)?;
    expect_defined("lookup", table.dtype(), table.dtype().size() <= 4)?;
    ErrorKind::expect_dtype(table.dtype(), output.dtype())?;
    expect_shape(&[256], table.shape())?;
    expect_shape(keys.shape(), output.shape())
}

fn convolved_shape(window: &[Window; 2], image: &[usize], weights: &[usize]) -> Result<[usize; 4]> {
    ErrorKind::expect_size("rank of the weights", 4, weights.len())?;
    let [batch, height, width, _] = swept_shape(window, image)?;
    Ok([batch, height, width, weights[0]])
}

pub(super) fn swept_shape(window: &[Window; 2], image: &[usize]) -> Result<[usize; 4]> {
    ErrorKind::expect_size("rank of the image", 4, image.len())?;
    ErrorKind::InvalidProblem("the image has no pixels").unless(image[1] > 0 && image[2] > 0)?;
    Ok([
        image[0],
        window[0].output_size(image[1])?,
        window[1].output_size(image[2])?,
        image[3],
    ])
}

fn check_range(range: OutputRange) -> Result<()> {
    check_bounds([range.min, range.max].map(i16::from))
}

fn check_bounds([least, greatest]: [i16; 2]) -> Result<()> {
    ErrorKind::InvalidProblem("the least result is above the greatest").unless(least <= greatest)
}
