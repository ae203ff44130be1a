//! Arithmetic on two quantised tensors, by the core's kernel.

use super::{Affine, tabulate};
use tensorplan_core::DType;
use tensorplan_core::descriptor::{Combination, QuantizedBinary, Summand};
use tensorplan_core::fixed_point::Multiplier;
use tensorplan_graph::{Array, Result, Tensor};

/// Elements, and what they stand for.
#[derive(Clone)]
pub struct Numbers {
    pub elements: Tensor,
    pub affine: Affine,
}

/// Twice the greatest of some scales. Terms are brought to a fraction of it to be added.
pub fn common_scale(scales: impl IntoIterator<Item = f32>) -> f64 {
    2.0 * f64::from(scales.into_iter().fold(0.0, f32::max))
}

impl Numbers {
    /// The one element 1, which stands for `value`.
    pub fn scalar(value: f32, dtype: DType) -> Result<Self> {
        let affine = Affine {
            dtype,
            ..Affine::sixteen_bit(value)
        };
        Ok(Self {
            elements: Tensor::constant(Array::scalar(1, dtype)?),
            affine,
        })
    }

    /// The same numbers in another quantisation.
    pub fn converted(&self, output: Affine) -> Result<Tensor> {
        let input = self.affine;
        match (input.dtype, output.dtype) {
            _ if input == output => Ok(self.elements.clone()),
            (DType::I32, _) | (_, DType::I32) => tabulate(&self.elements, |elements| {
                output.requantize(&input.centred(elements)?, input.scale)
            }),
            _ => self.times(&Self::scalar(1.0, input.dtype)?, output),
        }
    }

    pub fn times(&self, other: &Self, output: Affine) -> Result<Tensor> {
        let scale = self.affine.product_scale(other.affine.scale);
        self.combine(Combination::Product, other, ([1.0; 2], 0), scale, output)
    }

    /// These numbers, times the slopes where they are negative.
    pub fn sloped(&self, slopes: &Self, output: Affine) -> Result<Tensor> {
        let factors = [1.0, slopes.affine.scale]
            .map(|scale| self.affine.product_scale(scale) / f64::from(output.scale));
        self.combine(
            Combination::Slope,
            slopes,
            (factors, 0),
            output.scale.into(),
            output,
        )
    }

    /// A sum or a difference, of terms with so many bits of fraction.
    pub fn linear(
        &self,
        combination: Combination,
        other: &Self,
        fraction_bits: u32,
        output: Affine,
    ) -> Result<Tensor> {
        let scales = [self.affine.scale, other.affine.scale];
        let factors = scales.map(|scale| f64::from(scale) / common_scale(scales));
        let unit = common_scale(scales) / f64::from(1 << fraction_bits);
        let scale = if combination == Combination::SquaredDifference {
            unit * unit
        } else {
            unit
        };
        self.combine(combination, other, (factors, fraction_bits), scale, output)
    }

    /// `scale` is that of the combination's result.
    fn combine(
        &self,
        combination: Combination,
        other: &Self,
        (factors, fraction_bits): ([f64; 2], u32),
        scale: f64,
        output: Affine,
    ) -> Result<Tensor> {
        let operand = |numbers: &Self, factor| Summand {
            zero_point: numbers.affine.zero_point,
            multiplier: Multiplier::from_real(factor),
        };
        let binary = QuantizedBinary {
            combination,
            operands: [operand(self, factors[0]), operand(other, factors[1])],
            fraction_bits,
            output: output.requantization(output.multiplier_from(scale)),
        };
        tabulate_pair(&self.elements, &other.elements, |left, right| {
            left.quantized_binary(binary, right, output.dtype)
        })
    }
}

/// `function` of two tensors. If one is a single constant, it is a function of the other.
pub fn tabulate_pair(
    left: &Tensor,
    right: &Tensor,
    function: impl Fn(&Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let single = |tensor: &Tensor, other: &Tensor| {
        let is_single =
            tensor.rank() <= other.rank() && tensor.shape().iter().all(|size| *size == 1);
        tensor
            .reshape([0; 0])
            .ok()
            .filter(|scalar| is_single && scalar.known_array().is_some())
    };
    match (single(left, right), single(right, left)) {
        (_, Some(right)) => tabulate(left, |left| function(left, &right)),
        (Some(left), _) => tabulate(right, |right| function(&left, right)),
        _ => function(left, right),
    }
}
