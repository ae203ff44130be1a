//! Seeded random numbers.

use super::Tensor;
use crate::error::During;
use crate::ir::TensorType;
use crate::{Array, Dim, Evaluator, Result};
use std::ops::Range;
use std::sync::Arc;
use tensorplan_core::{DType, ErrorKind};

/// 2⁶⁴ over the golden ratio.
const GAMMA: u64 = 0x9E37_79B9_7F4A_7C15;

/// A source of random tensors. Not for cryptography.
///
/// Each element is a hash of the seed, the number of the draw and the element's position
/// (SplitMix64). So a seed gives the same bits on every device and any number of threads,
/// and a draw fuses into whatever uses it.
#[derive(Clone, Debug)]
pub struct Random {
    seed: Tensor,
    draws: u64,
}

/// SplitMix64's output function.
fn mix(state: &Tensor) -> Result<Tensor> {
    let fold = |bits: &Tensor, shift: u64| bits.xor(bits.shift_right(bits.literal(shift)?)?);
    let first = fold(state, 30)?.mul(state.literal(0xBF58_476D_1CE4_E5B9u64)?)?;
    fold(
        &fold(&first, 27)?.mul(state.literal(0x94D0_49BB_1331_11EBu64)?)?,
        31,
    )
}

impl Random {
    /// Draws on a device.
    pub fn new(seed: u64, device: &Arc<dyn Evaluator>) -> Result<Self> {
        Self::from_seed(Tensor::constant(Array::scalar(seed, DType::U64)?).to(device)?)
    }

    /// Draws from a `u64` scalar, such as an input or the state of a program.
    pub fn from_seed(seed: Tensor) -> Result<Self> {
        seed.expect_type(
            "a seed",
            &TensorType {
                dtype: DType::U64,
                shape: Vec::new(),
            },
        )?;
        Ok(Self { seed, draws: 0 })
    }

    /// Uniform `u64`s.
    pub fn bits(&mut self, shape: impl IntoIterator<Item: Into<Dim>>) -> Result<Tensor> {
        let shape: Vec<Dim> = shape.into_iter().map(Into::into).collect();
        self.draws += 1;
        let stream = mix(&mix(&self.seed)?.add(self.draws.wrapping_mul(GAMMA))?)?;
        mix(&Tensor::iota(shape.iter().product::<Dim>())?
            .reshape(&shape)?
            .cast(DType::U64)?
            .add(1)?
            .mul(GAMMA)?
            .add(stream)?)
    }

    /// Floats from 0 up to but without 1.
    pub fn uniform(
        &mut self,
        dtype: DType,
        shape: impl IntoIterator<Item: Into<Dim>>,
    ) -> Result<Tensor> {
        let precisions = [
            (DType::F8E5M2, 3),
            (DType::F8E4M3, 4),
            (DType::BF16, 8),
            (DType::F16, 11),
            (DType::F32, 24),
            (DType::F64, 53),
        ];
        let precision = precisions
            .into_iter()
            .find_map(|(known, precision)| (known == dtype).then_some(precision));
        let precision: i32 = precision
            .ok_or(
                ErrorKind::UnsupportedDType {
                    dtype,
                    operation: "uniform",
                }
                .into(),
            )
            .during("uniform")?;
        let bits = self.bits(shape)?;
        let whole = bits
            .shift_right(bits.literal(64 - precision)?)?
            .cast(dtype.computed())?;
        whole
            .mul(whole.literal(0.5f64.powi(precision))?)?
            .cast(dtype)
    }

    /// Floats from the standard normal distribution.
    pub fn normal(
        &mut self,
        dtype: DType,
        shape: impl IntoIterator<Item: Into<Dim>>,
    ) -> Result<Tensor> {
        let radial = self.uniform(dtype.computed(), shape)?;
        let angle = self
            .uniform(dtype.computed(), radial.shape())?
            .mul(radial.literal(std::f64::consts::TAU)?)?;
        radial
            .literal(1)?
            .sub(&radial)?
            .log()?
            .mul(radial.literal(-2)?)?
            .sqrt()?
            .mul(angle.cos()?)?
            .cast(dtype)
    }

    /// `i64`s from a range.
    pub fn integers(
        &mut self,
        range: Range<i64>,
        shape: impl IntoIterator<Item: Into<Dim>>,
    ) -> Result<Tensor> {
        ErrorKind::InvalidProblem("the range is empty")
            .unless(!range.is_empty())
            .during("integers")?;
        self.bits(shape)?
            .rem(range.end.abs_diff(range.start))?
            .cast(DType::I64)?
            .add(range.start)
    }

    /// Booleans that are true with this probability.
    pub fn bernoulli(
        &mut self,
        probability: f64,
        shape: impl IntoIterator<Item: Into<Dim>>,
    ) -> Result<Tensor> {
        self.uniform(DType::F32, shape)?.less(probability)
    }

    /// The `i64`s below `length`, shuffled.
    pub fn permutation(&mut self, length: impl Into<Dim>) -> Result<Tensor> {
        Ok(self.bits([length.into()])?.sort(0, false)?.1)
    }
}
