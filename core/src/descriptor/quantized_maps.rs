//! TensorFlow Lite's lighter operators on i8 and i16 tensors. As expressions they would take
//! ten times as long on a microcontroller.

use super::Summand;
use super::operands::{expect_defined, expect_shape};
use crate::fixed_point::Multiplier;
use crate::tensor::Layout;
use crate::{DType, ErrorKind, Result};
use bytemuck::{Pod, Zeroable};

/// From a 32-bit result to an element of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Requantization {
    /// To the output's scale.
    pub multiplier: Multiplier,
    /// The output's zero point.
    pub zero_point: i32,
    /// The least and the greatest element.
    pub bounds: [i32; 2],
}

impl Requantization {
    /// The element for one result.
    #[inline(always)]
    pub fn apply(&self, value: i32) -> i32 {
        let moved = self.multiplier.apply(value).saturating_add(self.zero_point);
        moved.max(self.bounds[0]).min(self.bounds[1])
    }
}

/// What a [`QuantizedBinary`] does with two elements, once their zero points are taken off.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, bytemuck::CheckedBitPattern, bytemuck::NoUninit,
)]
#[repr(u32)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Combination {
    /// Their product. The operands' multipliers are not used.
    Product,
    /// The first times its multiplier, or where it is negative their product times the second
    /// multiplier.
    Slope,
    /// Each gets bits of fraction and is scaled by its multiplier, as in the next two.
    Sum,
    /// The first less the second.
    Difference,
    /// The square of that.
    SquaredDifference,
}

/// A function of two tensors of one dtype and rank. Axes of size one broadcast.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, bytemuck::CheckedBitPattern, bytemuck::NoUninit,
)]
#[repr(C)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct QuantizedBinary {
    /// The function.
    pub combination: Combination,
    /// The zero point and the multiplier of each input.
    pub operands: [Summand; 2],
    /// Below 32.
    pub fraction_bits: u32,
    /// What is done to the function's result.
    pub output: Requantization,
}

impl QuantizedBinary {
    pub(super) fn check(inputs: &[Layout<'_>], output: Layout<'_>) -> Result<()> {
        expect_elements(inputs[0], output)?;
        ErrorKind::expect_dtype(inputs[0].dtype(), inputs[1].dtype())?;
        inputs.iter().try_for_each(|input| {
            ErrorKind::expect_size("rank of an input", output.rank(), input.rank())?;
            let mut sizes = input.shape().iter().zip(output.shape());
            ErrorKind::InvalidProblem("an input does not broadcast to the output")
                .unless(sizes.all(|(&own, &whole)| own == whole || own == 1))
        })
    }
}

/// The sum along the middle axis, from `[outer, count, inner]` to `[outer, inner]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct QuantizedSum {
    /// What is taken off each element.
    pub zero_point: i32,
    /// What is done to each sum. For a mean, this also divides.
    pub output: Requantization,
}

impl QuantizedSum {
    pub(super) fn check(input: Layout<'_>, output: Layout<'_>) -> Result<()> {
        expect_elements(input, output)?;
        ErrorKind::expect_size("rank of the input", 3, input.rank())?;
        expect_shape(&[input.shape()[0], input.shape()[2]], output.shape())
    }
}

/// A bilinear resize of an image to the output's height and width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct QuantizedResize {
    /// Where the first result lies in the image, along the height and the width.
    pub starts: [i32; 2],
    /// How far each result lies from the one before.
    pub steps: [i32; 2],
}

impl QuantizedResize {
    /// The bits of fraction that positions have.
    pub const FRACTION_BITS: u32 = 10;

    pub(super) fn check(image: Layout<'_>, output: Layout<'_>) -> Result<()> {
        expect_elements(image, output)?;
        ErrorKind::expect_dtype(image.dtype(), output.dtype())?;
        let (&[batch, (1..), (1..), channels], &[_, height, width, _]) =
            (image.shape(), output.shape())
        else {
            return Err(ErrorKind::InvalidProblem("an image needs four axes, and pixels").into());
        };
        expect_shape(&[batch, height, width, channels], output.shape())
    }
}

/// The sigmoid or tanh of an i16 tensor, in Q0.15.
///
/// The second input is a table of 256 i32. Entry `i` has `sigmoid(i / 24)` in Q0.16 above its
/// low [`Self::RISE_BITS`], and in those the rise to the next entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct QuantizedCurve {
    /// Whether it is tanh.
    pub is_tanh: bool,
    /// An element times this, over `2^shift`, counts steps of `2⁻¹² / 3`.
    pub mantissa: i32,
    /// Below 32.
    pub shift: u32,
}

impl QuantizedCurve {
    /// The bits of an entry that hold the rise.
    pub const RISE_BITS: u32 = 10;

    pub(super) fn check(inputs: &[Layout<'_>], output: Layout<'_>) -> Result<()> {
        ErrorKind::expect_dtype(DType::I16, inputs[0].dtype())?;
        ErrorKind::expect_dtype(DType::I32, inputs[1].dtype())?;
        ErrorKind::expect_dtype(DType::I16, output.dtype())?;
        expect_shape(&[256], inputs[1].shape())?;
        expect_shape(inputs[0].shape(), output.shape())
    }
}

pub(super) fn expect_elements(input: Layout<'_>, output: Layout<'_>) -> Result<()> {
    [input.dtype(), output.dtype()]
        .into_iter()
        .try_for_each(|dtype| {
            expect_defined(
                "a quantised operator",
                dtype,
                matches!(dtype, DType::I8 | DType::I16),
            )
        })
}
