//! How integers stand for real numbers, and the activations that are fused into operators.

use super::fixed;
use crate::tflite::tensor_info::TensorInfo;
use crate::tflite::{require, unusable};
use tensorplan_core::descriptor::Requantization;
use tensorplan_core::fixed_point::{Multiplier, OutputRange};
use tensorplan_core::{DType, Scalar};
use tensorplan_graph::{Result, Tensor};

#[derive(Clone, Copy, PartialEq)]
pub enum Activation {
    /// Holds values between two bounds, which may be infinite.
    Clamp([f32; 2]),
    Tanh,
}

impl Activation {
    pub const NONE: Self = Self::Clamp([f32::NEG_INFINITY, f32::INFINITY]);
    pub const RELU: Self = Self::Clamp([0.0, f32::INFINITY]);
    pub const RELU_6: Self = Self::Clamp([0.0, 6.0]);
    pub const RELU_AROUND_0: Self = Self::Clamp([-1.0, 1.0]);

    pub fn from_code(code: u8) -> Result<Self> {
        let known = [
            Self::NONE,
            Self::RELU,
            Self::RELU_AROUND_0,
            Self::RELU_6,
            Self::Tanh,
        ];
        let activation = known.get(usize::from(code)).copied();
        activation.ok_or_else(|| unusable(format!("the fused activation {code} is not supported")))
    }

    /// Holds values within `±limit`, if that is positive.
    pub fn clip(limit: f32) -> Self {
        if limit > 0.0 {
            Self::Clamp([-limit, limit])
        } else {
            Self::NONE
        }
    }

    /// On numbers that are not quantised.
    pub fn apply(self, values: &Tensor) -> Result<Tensor> {
        let Self::Clamp([least, greatest]) = self else {
            return values.tanh();
        };
        let raised = if least.is_finite() {
            values.maximum(least)?
        } else {
            values.clone()
        };
        if greatest.is_finite() {
            raised.minimum(greatest)
        } else {
            Ok(raised)
        }
    }
}

/// The integer `q` stands for `scale · (q − zero_point)`.
#[derive(Clone, Copy, PartialEq)]
pub struct Affine {
    pub dtype: DType,
    pub scale: f32,
    pub zero_point: i32,
    /// The least and the greatest result: those of the dtype, unless an activation is fused.
    pub bounds: [i32; 2],
}

impl Affine {
    pub fn of(info: &TensorInfo<'_>) -> Result<Self> {
        let dtype = info.dtype()?;
        let bounds = match dtype {
            DType::I8 => [i8::MIN.into(), i8::MAX.into()],
            DType::I16 => [i16::MIN.into(), i16::MAX.into()],
            DType::I32 => [i32::MIN, i32::MAX],
            _ => {
                return Err(info
                    .fault(&format!("is {dtype}, where a quantised tensor is needed"))
                    .into());
            }
        };
        match (info.checked_scales()?, i32::try_from(info.zero_points[0])) {
            (&[scale], Ok(zero_point)) if (bounds[0]..=bounds[1]).contains(&zero_point) => {
                Ok(Self {
                    dtype,
                    scale,
                    zero_point,
                    bounds,
                })
            }
            _ => Err(info
                .fault(&format!(
                    "needs one scale, and a zero point that fits {dtype}"
                ))
                .into()),
        }
    }

    /// Symmetric `i16`.
    pub fn sixteen_bit(scale: f32) -> Self {
        Self {
            dtype: DType::I16,
            scale,
            zero_point: 0,
            bounds: [i16::MIN.into(), i16::MAX.into()],
        }
    }

    /// The same numbers, within the bounds of an activation.
    pub fn limited(self, activation: Activation) -> Result<Self> {
        let Activation::Clamp(limits) = activation else {
            return Err(unusable(
                "a fused tanh is not supported on quantised tensors",
            ));
        };
        // The cast saturates.
        let bound =
            |real: f32| ((real / self.scale).round() as i32).saturating_add(self.zero_point);
        let bounds = limits.map(|real| bound(real).clamp(self.bounds[0], self.bounds[1]));
        Ok(Self { bounds, ..self })
    }

    /// Fails unless an output has the scale and the zero point that its operator fixes.
    pub fn expect(self, (scale, zero_point): (f32, i32)) -> Result<()> {
        let is_near = (self.scale / scale - 1.0).abs() <= 0.001 && self.zero_point == zero_point;
        require(
            is_near,
            &format!(
                "the output must have the scale 1/{} and the zero point {zero_point}",
                scale.recip()
            ),
        )
    }

    /// The scale of a product with numbers of another scale, exactly.
    pub fn product_scale(self, scale: f32) -> f64 {
        f64::from(self.scale) * f64::from(scale)
    }

    /// For the int8 kernels.
    pub fn output_range(self) -> Result<OutputRange> {
        require(
            self.dtype == DType::I8,
            "the input is int8, but the output is not",
        )?;
        Ok(OutputRange::new(
            self.zero_point as i8,
            self.bounds[0] as i8,
            self.bounds[1] as i8,
        ))
    }

    /// For the other kernels.
    pub fn requantization(self, multiplier: Multiplier) -> Requantization {
        Requantization {
            multiplier,
            zero_point: self.zero_point,
            bounds: self.bounds,
        }
    }

    /// The integer that stands for zero.
    pub fn zero(self) -> Scalar {
        self.zero_point.into()
    }

    /// The elements less the zero point.
    pub fn centred(self, elements: &Tensor) -> Result<Tensor> {
        self.centred_as(elements, DType::I64)
    }

    pub fn centred_as(self, elements: &Tensor, dtype: DType) -> Result<Tensor> {
        match self.zero_point {
            0 => elements.cast(dtype),
            zero_point => elements.cast(dtype)?.sub(zero_point),
        }
    }

    /// The elements for whole multiples of the scale.
    pub fn finish(self, values: &Tensor) -> Result<Tensor> {
        let moved = match self.zero_point {
            0 => values.clone(),
            zero_point => values.add(zero_point)?,
        };
        self.saturate(&moved)
    }

    pub fn saturate(self, elements: &Tensor) -> Result<Tensor> {
        elements
            .clamp(self.bounds[0], self.bounds[1])?
            .cast(self.dtype)
    }

    /// The elements for values that are multiples of another scale.
    pub fn requantize(self, values: &Tensor, scale: impl Into<f64>) -> Result<Tensor> {
        self.finish(&fixed::rescale(values, self.multiplier_from(scale))?)
    }

    /// From multiples of another scale to those of this one.
    pub fn multiplier_from(self, scale: impl Into<f64>) -> Multiplier {
        Multiplier::from_real(scale.into() / f64::from(self.scale))
    }

    pub fn dequantize(self, elements: &Tensor) -> Result<Tensor> {
        self.centred_as(elements, DType::F32)?.mul(self.scale)
    }

    pub fn quantize(self, reals: &Tensor) -> Result<Tensor> {
        self.nearest(&reals.div(self.scale)?)
    }

    /// The elements for floats that count steps of the scale.
    pub fn nearest(self, steps: &Tensor) -> Result<Tensor> {
        let [least, greatest] = self
            .bounds
            .map(|bound| f64::from(bound) - f64::from(self.zero_point));
        let rounded = round_half_away(&steps.clamp(least, greatest)?)?;
        rounded.add(self.zero_point)?.cast(self.dtype)
    }
}

/// The nearest `i32`, with ties away from zero.
pub fn round_half_away(values: &Tensor) -> Result<Tensor> {
    // A full half would carry the float just below one half up to one.
    let almost_half = match values.dtype() {
        DType::F64 => 0.5f64.next_down(),
        _ => 0.5f32.next_down().into(),
    };
    values
        .add(values.sign()?.mul(almost_half)?)?
        .cast(DType::I32)
}
