//! Softmax and the norms.

use super::creation::along;
use super::{AxisSet, Tensor};
use crate::Result;
use crate::ir::Op;
use tensorplan_core::DType;
use tensorplan_core::descriptor::Normalization;

impl Tensor {
    /// `exp(x) / Σ exp(x)`, over some axes.
    pub fn softmax(&self, axes: impl AxisSet) -> Result<Self> {
        self.normalize(Normalization::Softmax, axes, 0.0)
    }

    /// The logarithm of the softmax, without underflow.
    pub fn log_softmax(&self, axes: impl AxisSet) -> Result<Self> {
        self.normalize(Normalization::LogSoftmax, axes, 0.0)
    }

    /// `(x − mean) / √(variance + epsilon)`, over some axes. A scale and a bias that follow
    /// are fused into it.
    pub fn layer_norm(&self, axes: impl AxisSet, epsilon: f64) -> Result<Self> {
        self.normalize(Normalization::Layer, axes, epsilon)
    }

    /// `x / √(mean(x²) + epsilon)`, over some axes.
    pub fn rms_norm(&self, axes: impl AxisSet, epsilon: f64) -> Result<Self> {
        self.normalize(Normalization::Rms, axes, epsilon)
    }

    /// A layer norm of each of `groups` sets of channels of a `[batch, channels, …]` tensor.
    /// With a group for each channel, that is an instance norm.
    pub fn group_norm(&self, groups: usize, epsilon: f64) -> Result<Self> {
        let grouped = [self.size(0)?, groups.into(), self.size(1)? / groups.max(1)]
            .into_iter()
            .chain(self.shape()[2..].iter().cloned());
        let axes: Vec<isize> = (2..=self.rank() as isize).collect();
        self.reshape(grouped)?
            .layer_norm(&axes[..], epsilon)?
            .reshape(self.shape())
    }

    /// `(x − mean) / √(variance + epsilon)`, with given statistics for each index of axis 1.
    pub fn batch_norm(&self, mean: &Self, variance: &Self, epsilon: f64) -> Result<Self> {
        let factor = variance.add(variance.literal(epsilon)?)?.rsqrt()?;
        self.sub(along(mean, self.rank(), 1)?)?
            .mul(along(&factor, self.rank(), 1)?)
    }

    fn normalize(
        &self,
        normalization: Normalization,
        axes: impl AxisSet,
        epsilon: f64,
    ) -> Result<Self> {
        self.expect_dtype(normalization.name(), DType::is_float)?;
        let op = Op::Normalize {
            normalization,
            axes: self.axes(normalization.name(), &axes)?,
            epsilon: epsilon.into(),
        };
        Self::apply(op, &[self], self.dtype(), self.shape().to_vec())
    }
}
