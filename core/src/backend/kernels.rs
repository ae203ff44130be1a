//! The protocol as a checked wrapper over a target's kernels.

use super::Backend;
use super::canonical::as_map;
use super::launch::{PerOperand, Workspace, launch, launch_bytes};
use crate::descriptor::{Descriptor, Gemm, accumulator};
use crate::expression::{Expression, Usage};
use crate::kernel::Target;
use crate::tensor::{Input, Layout, LayoutBuf, Output};
use crate::{ErrorKind, Result, Scalar};

/// The [`Backend`] of any [`Target`], for up to `OPERANDS` tensors of up to `RANK` axes.
///
/// Each call packs the kernel's image into the workspace, along with dense copies
/// of any operands whose strides the kernel cannot follow.
#[derive(Clone, Copy, Debug, Default)]
pub struct KernelBackend<T, const RANK: usize, const OPERANDS: usize = 6>(pub T);

/// The plan of a [`KernelBackend`].
#[derive(Clone, Debug)]
pub struct KernelPlan<'a, const RANK: usize, const OPERANDS: usize> {
    descriptor: Descriptor<'a>,
    /// The operands as the caller has them.
    layouts: heapless::Vec<LayoutBuf<RANK>, OPERANDS>,
    workspace_bytes: usize,
}

/// Whether alpha and beta may be other than one and zero.
fn may_blend(descriptor: &Descriptor<'_>, layouts: &[Layout<'_>]) -> bool {
    let output = layouts[layouts.len() - 1].dtype();
    let is_product = matches!(descriptor, Descriptor::Gemm(_) | Descriptor::GroupedGemm(_));
    descriptor.outputs() == 1
        && (output.is_float() || output.is_complex())
        && (!is_product || accumulator(layouts[0].dtype()) == output.computed())
}

impl<T: Target, const RANK: usize, const OPERANDS: usize> KernelBackend<T, RANK, OPERANDS> {
    /// For each operand, the dense layout that the kernel gets in its place, if it needs one.
    /// An output also needs one to be blended by a kernel that cannot.
    fn staged(
        descriptor: &Descriptor<'_>,
        layouts: &[Layout<'_>],
        blends: bool,
    ) -> heapless::Vec<Option<LayoutBuf<RANK>>, OPERANDS> {
        let staged = |(operand, layout): (usize, &Layout<'_>)| {
            let is_output = operand >= descriptor.inputs();
            let needs_copy =
                !descriptor.takes(operand, *layout) || is_output && blends && !descriptor.blends();
            needs_copy
                .then(|| LayoutBuf::dense(layout.dtype(), layout.shape()).ok())
                .flatten()
        };
        layouts.iter().enumerate().map(staged).collect()
    }

    fn workspace_for(&self, descriptor: &Descriptor<'_>, layouts: &[Layout<'_>]) -> Result<usize> {
        if let Some((map, counter)) = as_map::<RANK>(descriptor, layouts)? {
            let layouts: PerOperand<_> = counter
                .iter()
                .map(LayoutBuf::layout)
                .chain(layouts.iter().copied())
                .collect();
            return launch_bytes(&self.0, &Descriptor::Map(map.expression()), &layouts);
        }
        if let Descriptor::GroupedGemm(grouped) = descriptor {
            return grouped.groups.iter().try_fold(0, |most, group| {
                let layouts: PerOperand<_> = group.iter().map(LayoutBuf::layout).collect();
                Ok(launch_bytes(
                    &self.0,
                    &Descriptor::Gemm(Gemm {
                        after: grouped.after,
                    }),
                    &layouts,
                )?
                .max(most))
            });
        }
        let mut most = 0;
        for blends in [false, may_blend(descriptor, layouts)] {
            let (dense, mut seen) = (Self::staged(descriptor, layouts, blends), PerOperand::new());
            let (mut copies, mut launches) = (0, 0);
            for (operand, (&layout, dense)) in layouts.iter().zip(&dense).enumerate() {
                let dense = dense.as_ref().map(LayoutBuf::layout);
                if let Some(dense) = dense {
                    let is_input = operand < descriptor.inputs();
                    ErrorKind::Unsupported("this kernel cannot count positions in that layout")
                        .unless(!is_input || descriptor.reads(operand))?;
                    copies += dense.dense_bytes().next_multiple_of(self.0.alignment());
                    launches = launch_bytes(
                        &self.0,
                        &Descriptor::COPY,
                        &if is_input {
                            [layout, dense]
                        } else {
                            [dense, layout]
                        },
                    )?
                    .max(launches);
                }
                seen.extend([dense.unwrap_or(layout)]);
            }
            most = (copies + launch_bytes(&self.0, descriptor, &seen)?.max(launches)).max(most);
        }
        Ok(most)
    }

    /// Runs a descriptor that has a kernel, with dense copies where it needs them.
    fn run_staged(
        &self,
        descriptor: &Descriptor<'_>,
        blend: Option<[Scalar; 2]>,
        inputs: &[Input<'_>],
        outputs: &mut [Output<'_>],
        mut workspace: Workspace<'_>,
    ) -> Result<()> {
        let layouts: PerOperand<_> = inputs
            .iter()
            .map(Input::layout)
            .chain(outputs.iter().map(Output::layout))
            .collect();
        let dense = Self::staged(descriptor, &layouts, blend.is_some());
        if dense.iter().all(Option::is_none) {
            return launch(&self.0, descriptor, blend, (inputs, outputs), workspace);
        }
        let copy = |dense| {
            Option::map(dense, LayoutBuf::layout)
                .map(|layout| Output::new(layout, workspace.take(layout.dense_bytes())))
        };
        let mut copies: heapless::Vec<_, OPERANDS> =
            dense.iter().map(Option::as_ref).map(copy).collect();
        let (input_copies, output_copies) = copies.split_at_mut(inputs.len());
        // A staged output is blended as it is copied back.
        let (own_blend, later_blend) = if output_copies[0].is_some() {
            (None, blend)
        } else {
            (blend, None)
        };

        let mut sources = heapless::Vec::<_, OPERANDS>::new();
        for (&input, copy) in inputs.iter().zip(input_copies) {
            if let Some(copy) = copy {
                launch(
                    &self.0,
                    &Descriptor::COPY,
                    None,
                    (&[input], &mut [copy.reborrow()]),
                    workspace.reborrow(),
                )?;
            }
            sources.extend([copy.as_ref().map_or(input, Output::as_input)]);
        }
        let targets = outputs
            .iter_mut()
            .zip(&mut *output_copies)
            .map(|(output, copy)| copy.as_mut().map_or(output.reborrow(), Output::reborrow));
        launch(
            &self.0,
            descriptor,
            own_blend,
            (
                &sources,
                &mut targets.collect::<heapless::Vec<_, OPERANDS>>(),
            ),
            workspace.reborrow(),
        )?;
        for (output, copy) in outputs.iter_mut().zip(output_copies) {
            if let Some(copy) = copy {
                launch(
                    &self.0,
                    &Descriptor::COPY,
                    later_blend,
                    (&[copy.as_input()], &mut [output.reborrow()]),
                    workspace.reborrow(),
                )?;
            }
        }
        Ok(())
    }
}

impl<T: Target, const RANK: usize, const OPERANDS: usize> Backend
    for KernelBackend<T, RANK, OPERANDS>
{
    type Context = ();
    type Plan<'a> = KernelPlan<'a, RANK, OPERANDS>;
    type Workspace = [u8];

    fn supports(&self, descriptor: &Descriptor<'_>) -> bool {
        let own = if let Descriptor::Map(expression) = *descriptor {
            Some(expression)
        } else {
            descriptor.before()
        };
        let needed = own
            .into_iter()
            .chain(descriptor.after())
            .map(Expression::usage)
            .fold(Usage::NONE.with_family(descriptor.family()), Usage::with);
        let needed = if let Descriptor::Pointwise(op) = *descriptor {
            needed.with_op(op)
        } else {
            needed
        };
        descriptor.check_fields().is_ok()
            && descriptor.inputs() + descriptor.outputs() <= OPERANDS
            && self.0.usage().admit(needed).is_ok()
    }

    fn plan<'a>(
        &self,
        _: &mut (),
        descriptor: &Descriptor<'a>,
        layouts: &[Layout<'_>],
    ) -> Result<Self::Plan<'a>> {
        descriptor.check(layouts)?;
        ErrorKind::Unsupported("more operands than this backend has room for")
            .unless(layouts.len() <= OPERANDS)?;
        let owned = layouts
            .iter()
            .map(|&layout| LayoutBuf::copy_of(layout))
            .collect::<Result<_>>()?;
        let workspace_bytes = self.workspace_for(descriptor, layouts)? + self.0.alignment() - 1;
        Ok(KernelPlan {
            descriptor: *descriptor,
            layouts: owned,
            workspace_bytes,
        })
    }

    fn workspace_size(&self, plan: &Self::Plan<'_>) -> usize {
        plan.workspace_bytes
    }

    fn execute(
        &self,
        _: &mut (),
        plan: &Self::Plan<'_>,
        alpha: Scalar,
        inputs: &[Input<'_>],
        beta: Scalar,
        outputs: &mut [Output<'_>],
        workspace: &mut [u8],
    ) -> Result<()> {
        let (descriptor, layouts) = (
            &plan.descriptor,
            plan.layouts
                .iter()
                .map(LayoutBuf::layout)
                .collect::<PerOperand<_>>(),
        );
        plan.check_operands(inputs, outputs)?;
        let blend = Some([alpha, beta])
            .filter(|_| (alpha.real(), alpha.imaginary()) != (1.0, 0.0) || !beta.is_zero());
        ErrorKind::Unsupported("this descriptor overwrites, so alpha must be 1 and beta 0")
            .unless(blend.is_none() || may_blend(descriptor, &layouts))?;
        let is_real = alpha.imaginary() == 0.0 && beta.imaginary() == 0.0;
        ErrorKind::InvalidProblem("alpha and beta must be real for a real output")
            .unless(is_real || outputs[0].layout().dtype().is_complex())?;
        let (needed, got) = (plan.workspace_bytes, workspace.len());
        ErrorKind::WorkspaceTooSmall { needed, got }.unless(needed <= got)?;

        let mut workspace = Workspace::new(workspace, self.0.alignment());
        if let Some((map, counter)) = as_map::<RANK>(descriptor, &layouts)? {
            let counter = counter
                .as_ref()
                .map(|counter| Input::new(counter.layout(), &[]));
            let inputs = if counter.is_some() {
                counter.as_slice()
            } else {
                inputs
            };
            return launch(
                &self.0,
                &Descriptor::Map(map.expression()),
                blend,
                (inputs, outputs),
                workspace,
            );
        }
        let Descriptor::GroupedGemm(grouped) = descriptor else {
            return self.run_staged(descriptor, blend, inputs, outputs, workspace);
        };
        grouped.groups.iter().try_for_each(|group| {
            let (sources, targets) = group.split_at(inputs.len());
            let inputs: heapless::Vec<_, OPERANDS> = inputs
                .iter()
                .zip(sources)
                .map(|(input, matrix)| input.part(matrix.layout()))
                .collect();
            let mut outputs: heapless::Vec<_, OPERANDS> = outputs
                .iter_mut()
                .zip(targets)
                .map(|(output, matrix)| output.part(matrix.layout()))
                .collect();
            launch(
                &self.0,
                &Descriptor::Gemm(Gemm {
                    after: grouped.after,
                }),
                blend,
                (&inputs, &mut outputs),
                workspace.reborrow(),
            )
        })
    }
}

impl<const RANK: usize, const OPERANDS: usize> KernelPlan<'_, RANK, OPERANDS> {
    fn check_operands(&self, inputs: &[Input<'_>], outputs: &[Output<'_>]) -> Result<()> {
        ErrorKind::expect_size("number of inputs", self.descriptor.inputs(), inputs.len())?;
        ErrorKind::expect_size(
            "number of outputs",
            self.descriptor.outputs(),
            outputs.len(),
        )?;
        let operands = inputs
            .iter()
            .copied()
            .chain(outputs.iter().map(Output::as_input));
        for (index, (operand, planned)) in operands.zip(&self.layouts).enumerate() {
            let (layout, planned) = (operand.layout(), planned.layout());
            ErrorKind::expect_dtype(planned.dtype(), layout.dtype())?;
            let is_whole =
                !matches!(self.descriptor, Descriptor::GroupedGemm(_)) || layout.offset() == 0;
            ErrorKind::InvalidLayout(
                "an operand's shape or strides are not those that were planned",
            )
            .unless(
                layout.shape() == planned.shape()
                    && layout.strides() == planned.strides()
                    && is_whole,
            )?;
            if index >= inputs.len() || self.descriptor.reads(index) {
                operand.check()?;
            }
        }
        Ok(())
    }
}
