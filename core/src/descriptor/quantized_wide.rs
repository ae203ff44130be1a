//! TensorFlow Lite's convolution of 16-bit activations by 8-bit weights.

use super::Window;
use super::quantized::check_convolution_shapes;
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
    pub(super) fn check_fields(&self) -> Result<()> {
        self.window.iter().try_for_each(Window::check_fields)?;
        ErrorKind::InvalidProblem("the least result is above the greatest")
            .unless(self.bounds.is_sorted())
    }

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
