//! TensorFlow Lite's convolution, pools and softmax on 16-bit activations.

use super::operands::expect_shape;
use super::quantized::{check_convolution_shapes, swept_shape};
use super::quantized_maps::expect_elements;
use super::{PoolKind, Window};
use crate::fixed_point::Multiplier;
use crate::tensor::Layout;
use crate::{DType, ErrorKind, Result};

/// A convolution of an i16 image into an i16 result, with no zero points. The inputs
/// are otherwise those of a [`QuantizedConv`](super::QuantizedConv), less the residual.
///
/// The bias is i32 or i64, and so are the sums. Those of i64 are requantised by
/// [`Multiplier::apply_wide`](crate::fixed_point::Multiplier::apply_wide).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct QuantizedWideConv {
    /// The window along the height and along the width.
    pub window: [Window; 2],
    /// The least and the greatest result.
    pub bounds: [i16; 2],
}

impl QuantizedWideConv {
    pub(super) fn check(&self, inputs: &[Layout<'_>], output: Layout<'_>) -> Result<()> {
        let bias = match inputs[2].dtype() {
            DType::I32 => DType::I32,
            _ => DType::I64,
        };
        let dtypes = [DType::I16, DType::I8, bias, DType::I32, DType::I16];
        for (operand, dtype) in inputs.iter().chain([&output]).zip(dtypes) {
            ErrorKind::expect_dtype(dtype, operand.dtype())?;
        }
        check_convolution_shapes(&self.window, inputs, output)
    }
}

/// A pool of an i16 or i8 image, which keeps its scale. Padding takes no part in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct QuantizedWidePool {
    /// How elements are combined.
    pub kind: PoolKind,
    /// The window along the height and along the width.
    pub window: [Window; 2],
    /// A mean rounds its ties away from minus this. With 128, i8 rounds as u8 does.
    pub offset: i16,
    /// The least and the greatest result.
    pub bounds: [i16; 2],
}

impl QuantizedWidePool {
    pub(super) fn check(&self, image: Layout<'_>, output: Layout<'_>) -> Result<()> {
        expect_elements(image, output)?;
        ErrorKind::expect_dtype(image.dtype(), output.dtype())?;
        expect_shape(&swept_shape(&self.window, image.shape())?, output.shape())
    }
}

/// A softmax along the last axis of an i16 tensor, into Q0.15.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct QuantizedWideSoftmax {
    /// From a difference of two inputs to an exponent in steps of 10 / 65,535.
    pub multiplier: Multiplier,
}

impl QuantizedWideSoftmax {
    /// The softmax of `beta · x`, for an input of this scale.
    pub fn new(beta: f32, input_scale: f32) -> Self {
        let real = f64::from(input_scale) * f64::from(beta) / (10.0 / 65535.0);
        Self {
            multiplier: Multiplier::from_real(real),
        }
    }

    pub(super) fn check(input: Layout<'_>, output: Layout<'_>) -> Result<()> {
        ErrorKind::expect_dtype(DType::I16, input.dtype())?;
        ErrorKind::expect_dtype(DType::I16, output.dtype())?;
        ErrorKind::InvalidAxis { axis: -1, rank: 0 }.unless(input.rank() > 0)?;
        expect_shape(input.shape(), output.shape())
    }
}
