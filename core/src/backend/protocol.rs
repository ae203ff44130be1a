//! Plan, then execute: the trait that every backend implements.

use crate::descriptor::Descriptor;
use crate::tensor::{Input, Layout, Output};
use crate::{Result, Scalar};

/// Something that can carry out descriptors.
///
/// ```
/// use tensorplan_core::backend::{Backend, KernelBackend};
/// use tensorplan_core::descriptor::{Descriptor, Gemm};
/// use tensorplan_core::{kernel::Portable, tensor::FixedTensor};
///
/// let a = FixedTensor::<f32, 4, 2>::from_slice(&[1.0, 2.0, 3.0, 4.0], &[2, 2])?;
/// let mut c = FixedTensor::<f32, 4, 2>::from_slice(&[1.0; 4], &[2, 2])?;
/// let transposed = a.view().permute(&[1, 0])?;
///
/// // C ← 2·A·Aᵀ − C
/// let backend = KernelBackend::<_, 2>(Portable);
/// let layouts = [a.layout(), transposed.layout(), c.layout()];
/// let plan = backend.plan(&mut (), &Descriptor::Gemm(Gemm::PLAIN), &layouts)?;
/// let mut workspace = [0; 1024];
/// assert!(backend.workspace_size(&plan) <= workspace.len());
/// let (inputs, outputs) = ([a.as_input(), transposed.as_input()], &mut [c.as_output()]);
/// backend.execute(&mut (), &plan, 2.into(), &inputs, (-1).into(), outputs, &mut workspace)?;
/// assert_eq!(c.as_slice(), [9.0, 21.0, 21.0, 49.0]);
/// # Ok::<(), tensorplan_core::Error>(())
/// ```
pub trait Backend {
    /// What calls share, such as a stream.
    type Context;
    /// A descriptor with its layouts checked and its kernel chosen.
    type Plan<'a>;
    /// The kind of buffer that scratch lies in.
    type Workspace: ?Sized;

    /// Whether [`Self::plan`] succeeds for this descriptor on some layouts.
    fn supports(&self, descriptor: &Descriptor<'_>) -> bool;

    /// Checks the layouts, inputs first and outputs last, and picks a kernel.
    fn plan<'a>(
        &self,
        context: &mut Self::Context,
        descriptor: &Descriptor<'a>,
        layouts: &[Layout<'_>],
    ) -> Result<Self::Plan<'a>>;

    /// The bytes of scratch that [`Self::execute`] needs, with any contents.
    fn workspace_size(&self, plan: &Self::Plan<'_>) -> usize;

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
        plan: &Self::Plan<'_>,
        alpha: Scalar,
        inputs: &[Input<'_>],
        beta: Scalar,
        outputs: &mut [Output<'_>],
        workspace: &mut Self::Workspace,
    ) -> Result<()>;
}
