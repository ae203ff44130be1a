//! TensorFlow Lite's integer operators. The descriptors say what each one computes.

use super::Tensor;
use crate::error::During;
use crate::ir::Op;
use crate::{Array, Dim, Result};
use tensorplan_core::descriptor::{
    Descriptor, Quantized, QuantizedAdd, QuantizedBinary, QuantizedConv, QuantizedCurve,
    QuantizedPool, QuantizedResize, QuantizedSoftmax, QuantizedSum, QuantizedWideConv,
    QuantizedWidePool, QuantizedWideSoftmax, Window,
};
use tensorplan_core::fixed_point::Multiplier;
use tensorplan_core::tensor::{LayoutBuf, MAX_RANK};
use tensorplan_core::{DType, ErrorKind};

impl Tensor {
    /// A convolution of this image, with one multiplier or one for each filter. The
    /// compiler finds residual adds itself, so `conv` must have none.
    pub fn quantized_conv(
        &self,
        conv: QuantizedConv,
        weights: &Self,
        bias: &Self,
        multipliers: &[Multiplier],
    ) -> Result<Self> {
        self.convolve_integers(
            Quantized::Conv(conv),
            conv.window,
            [weights, bias],
            multipliers,
        )
    }

    /// The same for an `i16` image.
    pub fn quantized_wide_conv(
        &self,
        conv: QuantizedWideConv,
        weights: &Self,
        bias: &Self,
        multipliers: &[Multiplier],
    ) -> Result<Self> {
        self.convolve_integers(
            Quantized::WideConv(conv),
            conv.window,
            [weights, bias],
            multipliers,
        )
    }

    /// The sum of this tensor and another, with broadcasting.
    pub fn quantized_add(&self, add: QuantizedAdd, other: &Self) -> Result<Self> {
        let descriptor = Quantized::Add(add);
        let [left, right] = self.broadcast_with(descriptor.name(), other)?;
        quantized(descriptor, &[&left, &right], DType::I8, left.shape())
    }

    /// A function of this tensor and another, with broadcasting, into `i8` or `i16`.
    pub fn quantized_binary(
        &self,
        binary: QuantizedBinary,
        other: &Self,
        dtype: DType,
    ) -> Result<Self> {
        let descriptor = Quantized::Binary(binary);
        let [whole, _] = self.broadcast_with(descriptor.name(), other)?;
        let raised = |input: &Self| {
            input.reshape(
                vec![Dim::from(1); whole.rank() - input.rank()]
                    .iter()
                    .chain(input.shape()),
            )
        };
        quantized(
            descriptor,
            &[&raised(self)?, &raised(other)?],
            dtype,
            whole.shape(),
        )
    }

    /// The sum along the middle of three axes, into `i8` or `i16`.
    pub fn quantized_sum(&self, sum: QuantizedSum, dtype: DType) -> Result<Self> {
        quantized(
            Quantized::Sum(sum),
            &[self],
            dtype,
            &[self.size(0)?, self.size(2)?],
        )
    }

    /// This image with another height and width.
    pub fn quantized_resize(
        &self,
        resize: QuantizedResize,
        [height, width]: [usize; 2],
    ) -> Result<Self> {
        let shape = [self.size(0)?, height.into(), width.into(), self.size(3)?];
        quantized(Quantized::Resize(resize), &[self], self.dtype(), &shape)
    }

    /// The sigmoid or tanh of this `i16` tensor.
    pub fn quantized_curve(&self, curve: QuantizedCurve, table: &Self) -> Result<Self> {
        quantized(
            Quantized::Curve(curve),
            &[self, table],
            DType::I16,
            self.shape(),
        )
    }

    /// A pool of this image.
    pub fn quantized_pool(&self, pool: QuantizedPool) -> Result<Self> {
        let descriptor = Quantized::Pool(pool);
        let shape = self.swept_image(pool.window).during(descriptor.name())?;
        quantized(descriptor, &[self], DType::I8, &shape)
    }

    /// The same for an `i16` image, or with another rounding.
    pub fn quantized_wide_pool(&self, pool: QuantizedWidePool) -> Result<Self> {
        let descriptor = Quantized::WidePool(pool);
        let shape = self.swept_image(pool.window).during(descriptor.name())?;
        quantized(descriptor, &[self], self.dtype(), &shape)
    }

    /// A softmax along the last axis, into `i8` or `i16`.
    pub fn quantized_softmax(&self, softmax: QuantizedSoftmax, dtype: DType) -> Result<Self> {
        quantized(Quantized::Softmax(softmax), &[self], dtype, self.shape())
    }

    /// The same for an `i16` tensor.
    pub fn quantized_wide_softmax(&self, softmax: QuantizedWideSoftmax) -> Result<Self> {
        quantized(
            Quantized::WideSoftmax(softmax),
            &[self],
            DType::I16,
            self.shape(),
        )
    }

    /// For each element, whose dtype has one byte, the entry of `table` that this byte
    /// indexes. So the `i8` −1 gives the last of the 256.
    pub fn lookup(&self, table: &Self) -> Result<Self> {
        quantized(
            Quantized::Lookup,
            &[self, table],
            table.dtype(),
            self.shape(),
        )
    }

    fn convolve_integers(
        &self,
        descriptor: Quantized,
        window: [Window; 2],
        [weights, bias]: [&Self; 2],
        multipliers: &[Multiplier],
    ) -> Result<Self> {
        let mut shape = self.swept_image(window).during(descriptor.name())?;
        shape[3] = weights.size(0)?;
        let multipliers =
            Array::new::<i32>(bytemuck::cast_slice(multipliers), &[multipliers.len(), 2])?;
        let inputs = [self, weights, bias, &Self::constant(multipliers)];
        quantized(descriptor, &inputs, self.dtype(), &shape)
    }

    /// The shape that a window over this image gives, with the image's own channels.
    fn swept_image(&self, window: [Window; 2]) -> tensorplan_core::Result<Vec<Dim>> {
        ErrorKind::expect_size("rank of the image", 4, self.rank())?;
        let mut shape = self.shape().to_vec();
        for (size, window) in shape[1..].iter_mut().zip(window) {
            *size = match size.fixed() {
                Some(size) => window.output_size(size)?.into(),
                None => {
                    let [before, after] = window.padding;
                    let span = Dim::from(window.size) * window.dilation - window.dilation + 1;
                    (size.clone() + before + after - span) / window.stride + 1
                }
            };
        }
        Ok(shape)
    }
}

/// With open sizes, the operands are checked once those are known.
fn quantized(
    descriptor: Quantized,
    inputs: &[&Tensor],
    dtype: DType,
    shape: &[Dim],
) -> Result<Tensor> {
    let result = Tensor::apply(Op::Quantized(descriptor), inputs, dtype, shape.to_vec())?;
    let operands = || inputs.iter().copied().chain([&result]);
    if operands().all(|operand| operand.fixed_shape().is_ok()) {
        let layouts: Result<Vec<LayoutBuf<MAX_RANK>>, _> = operands().map(Tensor::probe).collect();
        let layouts = layouts.during(descriptor.name())?;
        Descriptor::Quantized(descriptor)
            .check(&Vec::from_iter(layouts.iter().map(LayoutBuf::layout)))
            .during(descriptor.name())?;
    }
    Ok(result)
}
