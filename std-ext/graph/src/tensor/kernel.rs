//! Calls of users' own kernels.

use super::Tensor;
use crate::error::During;
use crate::ir::{Op, TensorType};
use crate::{Dim, Result};
use tensorplan_core::ErrorKind;

impl Tensor {
    /// The outputs, of these types, of the [`CustomKernel`](tensorplan_core::kernel::CustomKernel)
    /// with this name. The device must have been given that kernel.
    pub fn call_kernel(
        name: &str,
        parameters: &[u8],
        inputs: &[Self],
        outputs: &[TensorType<Dim>],
    ) -> Result<Vec<Self>> {
        ErrorKind::InvalidProblem("a kernel needs an output")
            .unless(!outputs.is_empty())
            .during("kernel")?;
        Self::apply_many(
            Op::Custom {
                name: name.into(),
                parameters: parameters.to_vec(),
            },
            inputs.to_vec(),
            outputs.to_vec(),
        )
    }
}
