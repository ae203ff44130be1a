//! The functions of 16-bit tensors that a softmax needs, as tables with 512 linear pieces.

use tensorplan_core::DType;
use tensorplan_graph::{Result, Tensor};

/// A function from a range of reals to Q0.15.
pub struct Interpolated {
    function: fn(f32) -> f32,
    /// The real step between two inputs.
    scale: f32,
    /// The input that stands for zero.
    zero_point: i32,
}

impl Interpolated {
    /// `eˣ` from −10 to 0.
    pub const EXP: Self = Self {
        function: f32::exp,
        scale: 10.0 / 65535.0,
        zero_point: 65535,
    };

    /// `1 / (1 + x)` from 0 to 1.
    pub const RECIPROCAL: Self = Self {
        function: |x| 1.0 / (1.0 + x),
        scale: 1.0 / 65535.0,
        zero_point: 0,
    };

    /// Of inputs that count from 0 to 65,535 across the range, and saturate outside it.
    pub fn apply(&self, inputs: &Tensor) -> Result<Tensor> {
        let knots = self.knots();
        let piece = |ends: &[i32]| (ends[0] << 16) + (ends[1] - ends[0]) + (1 << 15);
        let pieces = Tensor::new(&Vec::from_iter(knots.windows(2).map(piece)), &[512])?;
        let inputs = inputs.clamp(0, 65535)?.cast(DType::I32)?;
        let piece = pieces.take(&inputs.shift_right(7)?, 0)?;
        let rise = piece.and(0xFFFF)?.sub(1 << 15)?.mul(inputs.and(127)?)?;
        piece.shift_right(16)?.add(rise.add(64)?.shift_right(7)?)
    }

    /// Each is moved by half of the error in the middle of the piece after it.
    fn knots(&self) -> Vec<i32> {
        let [least, greatest] =
            [0, 65535].map(|input| self.scale * (input - self.zero_point) as f32);
        let (step, unit) = ((greatest - least) / 512.0, 2.0f32 / 65535.0);
        let inverse = 65536.0 / (unit * 32767.0 + unit * 32768.0);
        let at = |x: f32| (self.function)(x) * inverse;
        let knot = |index: i32| {
            let [x, next] = [index, index + 1].map(|index| least + index as f32 * step);
            let chord = ((at(next) + at(x).round()) / 2.0).round();
            at(x).round() - ((chord - at(x + step / 2.0).round()) / 2.0).round()
        };
        let knots = (0..512).map(knot).chain([at(greatest).round()]);
        knots.map(|knot| (knot as i16).into()).collect()
    }
}
