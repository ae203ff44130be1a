//! The sigmoid, tanh and hard swish of quantised tensors.

use super::{Affine, table};
use tensorplan_core::DType;
use tensorplan_core::descriptor::QuantizedCurve;
use tensorplan_core::fixed_point::{
    Multiplier, exp_of_negative, reciprocal_of_one_plus, rounding_shift,
};
use tensorplan_graph::{Result, Tensor};

#[derive(Clone, Copy, PartialEq)]
pub enum Curve {
    Sigmoid,
    Tanh,
}

impl Curve {
    /// The scale and the zero point that the format fixes for results of this dtype.
    pub fn output(self, dtype: DType) -> (f32, i32) {
        match (dtype, self) {
            (DType::I8, Self::Sigmoid) => (1.0 / 256.0, -128),
            (DType::I8, Self::Tanh) => (1.0 / 128.0, 0),
            _ => (1.0 / 32768.0, 0),
        }
    }

    pub fn of_int8(self, elements: &Tensor, input: Affine) -> Result<Tensor> {
        let to_q4 = Multiplier::from_real(f64::from(input.scale) * f64::from(1 << 27));
        let radius = (15i64 << 27) >> to_q4.exponent.max(0);
        elements.lookup(&table(|element| {
            match i32::from(element) - input.zero_point {
                centred if i64::from(centred) <= -radius => i8::MIN,
                centred if i64::from(centred) >= radius => i8::MAX,
                centred => self.of_q4(to_q4.apply(centred)).clamp(-128, 127) as i8,
            }
        })?)
    }

    fn of_q4(self, x: i32) -> i32 {
        // tanh x = 2·sigmoid 2x − 1, and the same bits are 2x in Q5.26.
        let integer_bits = if self == Self::Tanh { 5 } else { 4 };
        let sigmoid = reciprocal_of_one_plus(exp_of_negative(-x.abs(), integer_bits));
        match self {
            Self::Tanh => rounding_shift((sigmoid - (1 << 30)) * 2 * x.signum(), 24),
            Self::Sigmoid if x >= 0 => rounding_shift(sigmoid, 23) - 128,
            Self::Sigmoid => rounding_shift(i32::MAX - sigmoid, 23) - 128,
        }
    }

    pub fn of_int16(self, elements: &Tensor, scale: f32) -> Result<Tensor> {
        let ((mantissa, shift), is_tanh) = (self.input_factor(scale), self == Self::Tanh);
        elements.quantized_curve(
            QuantizedCurve {
                is_tanh,
                mantissa,
                shift,
            },
            &self.table()?,
        )
    }

    /// From an element to multiples of `2⁻¹² / 3`, as a 15-bit mantissa and a right shift.
    fn input_factor(self, scale: f32) -> (i32, u32) {
        let power = scale.ln() * (1.0 / std::f32::consts::LN_2) + 12.0;
        let is_near = |exact: f32| (power - exact).abs() < 1e-3;
        if is_near(0.0) || self == Self::Tanh && is_near(1.0) {
            return (3 << power.round() as i32, 0);
        }
        let (mut mantissa, mut shift) = (f64::from(scale) * 3.0 * 4096.0, 0);
        while mantissa <= 32767.0 / 2.0 && shift < 30 {
            (mantissa, shift) = (mantissa * 2.0, shift + 1);
        }
        (mantissa as i32, shift)
    }

    /// `sigmoid(i / 24)` in Q0.16, raised by half of what a chord between entries sags.
    fn table(self) -> Result<Tensor> {
        let sigmoid = |index: f64| 65536.0 / (1.0 + (-index / 24.0).exp());
        let entry = |index: i32| {
            let [before, here, after] = [-1, 0, 1].map(|step| sigmoid(f64::from(index + step)));
            let fitted = (here + (2.0 * here - before - after) / 16.0).round() as i32;
            if index == 255 { 0xFFFF } else { fitted }
        };
        let saturated = if self == Self::Tanh { 0xFFFF } else { 0xFFFE };
        let entries = (0..255).map(|index| {
            (entry(index) << QuantizedCurve::RISE_BITS) + entry(index + 1) - entry(index)
        });
        Tensor::new(
            &Vec::from_iter(entries.chain([saturated << QuantizedCurve::RISE_BITS])),
            &[256],
        )
    }
}

/// Of `i8`, in 16-bit arithmetic.
pub fn hard_swish(elements: &Tensor, input: Affine, output: Affine) -> Result<Tensor> {
    let fine_scale = input.scale / 128.0;
    let [to_output, to_gate] = [output.scale, 3.0 / 32768.0]
        .map(|scale| Multiplier::from_real(f64::from(fine_scale) / f64::from(scale)));
    let times =
        |value: i32, factor: Multiplier| (value * i32::from(factor.narrowed().0) + (1 << 14)) >> 15;
    let doubled =
        |value: i32, shift: i32| (i64::from(value) << shift.max(0)).clamp(-32768, 32767) as i32;
    let halved = |value: i32, shift: i32| rounding_shift(value, shift.max(0) as u32);
    elements.lookup(&table(|element| {
        let fine = (i32::from(element) - input.zero_point) * 128;
        // The gate is x / 3 in Q0.15, which saturates as it should.
        let gate = times(doubled(fine, to_gate.exponent - 1), to_gate);
        let gate = halved(doubled(gate, to_gate.exponent.min(1)), -to_gate.exponent);
        let product = ((gate + (1 << 15)) >> 1) * times(fine, to_output) / (1 << 15);
        let result = halved(doubled(product, to_output.exponent), -to_output.exponent);
        (result + output.zero_point).clamp(-128, 127) as i8
    })?)
}
