//! Plan, then execute: the trait that every backend implements.

use crate::Result;
use crate::descriptor::Descriptor;
use crate::tensor::{Input, Layout, Output};

/// Something that can carry out descriptors.
///
/// ```
/// use tensorplan_core::backend::{Backend, KernelBackend, Scalar};
/// use tensorplan_core::descriptor::{Descriptor, QuantizedAdd};
/// use tensorplan_core::{fixed_point::OutputRange, kernel::Portable, tensor::FixedTensor};
///
/// let left = FixedTensor::<i8, 3, 1>::from_slice(&[2, 4, 6], &[3])?;
/// let mut sum = FixedTensor::<i8, 3, 1>::zeros(&[3])?;
/// let add = QuantizedAdd::new([(1.0, 0), (0.5, 0)], 1.0, OutputRange::full(0));
///
/// let backend = KernelBackend::<_, 1>(Portable);
/// let layouts = [left.layout(), left.layout(), sum.layout()];
/// let plan = backend.plan(&mut (), &Descriptor::QuantizedAdd(add), &layouts)?;
/// let mut workspace = [0; 256];
/// assert!(backend.workspace_size(&plan) <= workspace.len());
/// let (inputs, outputs) = ([left.as_input(), left.as_input()], &mut [sum.as_output()]);
/// backend.execute(&mut (), &plan, Scalar::ONE, &inputs, Scalar::ZERO, outputs, &mut workspace)?;
/// assert_eq!(sum.as_slice(), [3, 6, 9]);
/// # Ok::<(), tensorplan_core::Error>(())
/// ```
pub trait Backend {
    /// What calls share, such as a stream.
    type Context;
    /// A descriptor with its layouts checked and its kernel chosen.
    type Plan;
    /// The buffers that operands and the workspace lie in.
    type Memory: ?Sized;

    /// Whether [`Self::plan`] succeeds for this descriptor on some layouts.
    fn supports(&self, descriptor: &Descriptor) -> bool;

    /// Checks the layouts, inputs first and outputs last, and picks a kernel.
    fn plan(
        &self,
        context: &mut Self::Context,
        descriptor: &Descriptor,
        layouts: &[Layout<'_>],
    ) -> Result<Self::Plan>;

    /// The bytes of scratch that [`Self::execute`] needs, with any contents.
    fn workspace_size(&self, plan: &Self::Plan) -> usize;

    /// `output ← alpha · op(inputs) + beta · output`.
    ///
    /// With `beta` zero the output is never read. Integer, boolean and multi-output
    /// descriptors refuse any pair but one and zero. Operands must have the shapes
    /// and strides that were planned. An error in validation leaves the outputs as
    /// they were.
    #[allow(clippy::too_many_arguments)]
    fn execute(
        &self,
        context: &mut Self::Context,
        plan: &Self::Plan,
        alpha: Scalar,
        inputs: &[Input<'_, Self::Memory>],
        beta: Scalar,
        outputs: &mut [Output<'_, Self::Memory>],
        workspace: &mut Self::Memory,
    ) -> Result<()>;
}

/// A factor for [`Backend::execute`], wide enough for every floating-point dtype.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scalar {
    /// The real part.
    pub real: f64,
    /// The imaginary part.
    pub imaginary: f64,
}

impl Scalar {
    /// Zero.
    pub const ZERO: Self = Self {
        real: 0.0,
        imaginary: 0.0,
    };
    /// One.
    pub const ONE: Self = Self {
        real: 1.0,
        imaginary: 0.0,
    };
}

impl From<f64> for Scalar {
    fn from(real: f64) -> Self {
        Self {
            real,
            imaginary: 0.0,
        }
    }
}
