//! TensorFlow Lite's int8 operators. The descriptors say what each one computes.

use super::Tensor;
use crate::error::During;
use crate::ir::Op;
use crate::{Array, Dim, Result};
use tensorplan_core::DType;
use tensorplan_core::descriptor::{
    Descriptor, Quantized, QuantizedAdd, QuantizedConv, QuantizedPool, QuantizedSoftmax,
};
use tensorplan_core::fixed_point::Multiplier;
use tensorplan_core::tensor::LayoutBuf;

impl Tensor {
    /// A convolution of this image, with one multiplier or one for each filter.
    /// The compiler finds residual adds itself, so `conv` must have none.
    pub fn quantized_conv(
        &self,
        conv: QuantizedConv,
        weights: &Self,
        bias: &Self,
        multipliers: &[Multiplier],
    ) -> Result<Self> {
        let descriptor = Quantized::Conv(conv);
        let shape = conv
            .output_shape(&self.fixed_shape()?, &weights.fixed_shape()?)
            .during(descriptor.name())?;
        let multipliers =
            Array::new::<i32>(bytemuck::cast_slice(multipliers), &[multipliers.len(), 2])?;
        quantized(
            descriptor,
            &[self, weights, bias, &Self::constant(multipliers)],
            DType::I8,
            &shape,
        )
    }

    /// The sum of this tensor and another, with broadcasting.
    pub fn quantized_add(&self, add: QuantizedAdd, other: &Self) -> Result<Self> {
        let descriptor = Quantized::Add(add);
        let [left, right] = self.broadcast_with(descriptor.name(), other)?;
        quantized(
            descriptor,
            &[&left, &right],
            DType::I8,
            &left.fixed_shape()?,
        )
    }

    /// A pool of this image.
    pub fn quantized_pool(&self, pool: QuantizedPool) -> Result<Self> {
        let descriptor = Quantized::Pool(pool);
        let shape = pool
            .output_shape(&self.fixed_shape()?)
            .during(descriptor.name())?;
        quantized(descriptor, &[self], DType::I8, &shape)
    }

    /// A softmax along the last axis, into `i8` or `i16`.
    pub fn quantized_softmax(&self, softmax: QuantizedSoftmax, dtype: DType) -> Result<Self> {
        quantized(
            Quantized::Softmax(softmax),
            &[self],
            dtype,
            &self.fixed_shape()?,
        )
    }
}

fn quantized(
    descriptor: Quantized,
    inputs: &[&Tensor],
    dtype: DType,
    shape: &[usize],
) -> Result<Tensor> {
    let layouts = inputs
        .iter()
        .map(|input| input.probe())
        .chain([LayoutBuf::dense(dtype, shape)]);
    let layouts = layouts
        .collect::<Result<Vec<_>, _>>()
        .during(descriptor.name())?;
    Descriptor::Quantized(descriptor)
        .check(&layouts.iter().map(LayoutBuf::layout).collect::<Vec<_>>())
        .during(descriptor.name())?;
    Tensor::apply(
        Op::Quantized(descriptor),
        inputs,
        dtype,
        shape.iter().map(Dim::from).collect(),
    )
}
