//! The protocol as a checked wrapper over a target's kernels.

use super::{Backend, Scalar};
use crate::descriptor::Descriptor;
use crate::kernel::{Problem, Room, Selection, Target};
use crate::plan::Job;
use crate::tensor::{Input, Layout, LayoutBuf, Output};
use crate::{ErrorKind, Result};
use core::{marker::PhantomData, mem};

/// The most operands of a descriptor that is run directly.
const OPERANDS: usize = 6;

type PerOperand<T> = heapless::Vec<T, OPERANDS>;

/// The [`Backend`] of any [`Target`], for tensors of up to `RANK` axes.
///
/// Each call packs the kernel's image into the workspace, along with dense copies
/// of any operands whose strides the kernel cannot follow.
#[derive(Clone, Copy, Debug, Default)]
pub struct KernelBackend<T, const RANK: usize>(pub T);

/// The plan of a [`KernelBackend`].
#[derive(Clone, Debug)]
pub struct KernelPlan<const RANK: usize> {
    descriptor: Descriptor,
    /// The operands as the caller has them.
    layouts: PerOperand<LayoutBuf<RANK>>,
    workspace_bytes: usize,
}

/// The part of a workspace that has not been handed out yet.
struct Workspace<'a> {
    rest: &'a mut [u8],
    alignment: usize,
}

impl<'a> Workspace<'a> {
    fn new(bytes: &'a mut [u8], alignment: usize) -> Self {
        let padding = bytes.as_ptr().align_offset(alignment).min(bytes.len());
        Self {
            rest: &mut bytes[padding..],
            alignment,
        }
    }

    fn take(&mut self, bytes: usize) -> &'a mut [u8] {
        let (taken, rest) =
            mem::take(&mut self.rest).split_at_mut(bytes.next_multiple_of(self.alignment));
        self.rest = rest;
        &mut taken[..bytes]
    }

    fn reborrow(&mut self) -> Workspace<'_> {
        Workspace {
            rest: self.rest,
            alignment: self.alignment,
        }
    }
}

/// The dense layout that a kernel gets in place of `layout`, if it needs one.
fn staged<const RANK: usize>(
    descriptor: &Descriptor,
    layout: Layout<'_>,
) -> Option<LayoutBuf<RANK>> {
    let needs_copy = !descriptor.follows_strides() && !layout.is_dense();
    needs_copy
        .then(|| LayoutBuf::dense(layout.dtype(), layout.shape()).ok())
        .flatten()
}

fn has_no_results(descriptor: &Descriptor, layouts: &[Layout<'_>]) -> bool {
    layouts[descriptor.inputs()..]
        .iter()
        .all(|output| output.elements() == 0)
}

impl<T: Target, const RANK: usize> KernelBackend<T, RANK> {
    fn select(&self, descriptor: &Descriptor, layouts: &[Layout<'_>]) -> Result<Selection> {
        self.0.select(&Problem {
            descriptor,
            layouts,
            frozen: descriptor.parameters(),
        })
    }

    fn padded(&self, bytes: usize) -> usize {
        bytes.next_multiple_of(self.0.alignment())
    }

    /// The workspace that [`Self::launch`] takes.
    fn launch_bytes(&self, descriptor: &Descriptor, layouts: &[Layout<'_>]) -> Result<usize> {
        let selection = self.select(descriptor, layouts)?;
        Ok(self.padded(selection.image_bytes())
            + self.0.workers() * self.padded(selection.needs.scratch_bytes))
    }

    /// Runs one kernel on operands that it can take as they are.
    fn launch(
        &self,
        descriptor: &Descriptor,
        inputs: &[Input<'_>],
        outputs: &mut [Output<'_>],
        mut workspace: Workspace<'_>,
    ) -> Result<()> {
        let layouts = layouts_of(inputs, outputs);
        let selection = self.select(descriptor, &layouts)?;
        let values: PerOperand<_> = inputs
            .iter()
            .map(|input| &input.memory[input.layout.byte_reach()])
            .collect();
        let image = workspace.take(selection.image_bytes());
        let problem = Problem {
            descriptor,
            layouts: &layouts,
            frozen: descriptor.parameters(),
        };
        selection.write_image(&problem, &values, image);

        let passed = values
            .iter()
            .enumerate()
            .filter(|&(input, _)| !selection.needs.absorbed.contains(input));
        let read = passed.map(|(_, value)| (value.as_ptr().cast_mut(), value.len()));
        let output_count = outputs.len();
        let written = outputs.iter_mut().map(|output| {
            let bytes = &mut output.memory[output.layout.byte_reach()];
            (bytes.as_mut_ptr(), bytes.len())
        });
        let room = |address: *mut u8, bytes| Room {
            bytes,
            alignment: 1 << address.addr().trailing_zeros(),
        };
        let (operands, rooms): (PerOperand<_>, PerOperand<_>) = read
            .chain(written)
            .map(|(address, bytes)| (address, room(address, bytes)))
            .unzip();
        let (input_rooms, output_rooms) = rooms.split_at(rooms.len() - output_count);
        let needs = selection
            .kernel
            .check(image, input_rooms, output_rooms)
            .filter(|needs| *needs == selection.needs);
        let needs = needs.ok_or(ErrorKind::InvalidPlan(
            "a kernel refuses the problem that it selected",
        ))?;

        let (workers, scratch_share) = (self.0.workers().max(1), self.padded(needs.scratch_bytes));
        let scratch = workspace.take(workers * scratch_share).as_mut_ptr();
        ErrorKind::MisalignedOperand { needed: 8 }
            .unless((scratch.addr() | scratch_share).is_multiple_of(8))?;
        self.0.drive(&mut Job {
            step: None,
            run: selection.kernel.run_fn(),
            image: image.as_ptr(),
            operands: &operands,
            scratch,
            scratch_share,
            workers,
            extent: needs.extent,
            cost: needs.cost,
            memory: PhantomData,
        })
    }
}

impl<T: Target, const RANK: usize> Backend for KernelBackend<T, RANK> {
    type Context = ();
    type Plan = KernelPlan<RANK>;
    type Memory = [u8];

    fn supports(&self, descriptor: &Descriptor) -> bool {
        descriptor.check_fields().is_ok()
    }

    fn plan(
        &self,
        _: &mut (),
        descriptor: &Descriptor,
        layouts: &[Layout<'_>],
    ) -> Result<Self::Plan> {
        descriptor.check(layouts)?;
        let owned = layouts.iter().map(|&layout| LayoutBuf::copy_of(layout));
        let mut plan = KernelPlan {
            descriptor: *descriptor,
            layouts: owned.collect::<Result<_>>()?,
            workspace_bytes: 0,
        };
        if has_no_results(descriptor, layouts) {
            return Ok(plan);
        }
        let dense: PerOperand<Option<LayoutBuf<RANK>>> = layouts
            .iter()
            .map(|&layout| staged(descriptor, layout))
            .collect();
        let (mut copies, mut launches) = (0, 0);
        let mut seen = PerOperand::new();
        for (index, (&layout, dense)) in layouts.iter().zip(&dense).enumerate() {
            let dense = dense.as_ref().map(LayoutBuf::layout);
            if let Some(dense) = dense {
                let ends = if index < descriptor.inputs() {
                    [layout, dense]
                } else {
                    [dense, layout]
                };
                copies += self.padded(dense.dense_bytes());
                launches = launches.max(self.launch_bytes(&Descriptor::Copy, &ends)?);
            }
            seen.extend([dense.unwrap_or(layout)]);
        }
        launches = launches.max(self.launch_bytes(descriptor, &seen)?);
        plan.workspace_bytes = self.0.alignment() - 1 + copies + launches;
        Ok(plan)
    }

    fn workspace_size(&self, plan: &Self::Plan) -> usize {
        plan.workspace_bytes
    }

    fn execute(
        &self,
        _: &mut (),
        plan: &Self::Plan,
        alpha: Scalar,
        inputs: &[Input<'_>],
        beta: Scalar,
        outputs: &mut [Output<'_>],
        workspace: &mut [u8],
    ) -> Result<()> {
        let descriptor = &plan.descriptor;
        plan.check_operands(inputs, outputs)?;
        ErrorKind::Unsupported("this descriptor overwrites, so alpha must be 1 and beta 0")
            .unless((alpha, beta) == (Scalar::ONE, Scalar::ZERO))?;
        let (needed, got) = (plan.workspace_bytes, workspace.len());
        ErrorKind::WorkspaceTooSmall { needed, got }.unless(needed <= got)?;
        let layouts = layouts_of(inputs, outputs);
        if has_no_results(descriptor, &layouts) {
            return Ok(());
        }

        let mut workspace = Workspace::new(workspace, self.0.alignment());
        let dense: PerOperand<Option<LayoutBuf<RANK>>> = layouts
            .iter()
            .map(|&layout| staged(descriptor, layout))
            .collect();
        let mut copies: PerOperand<Option<Output<'_>>> = dense
            .iter()
            .map(|dense| {
                let layout = dense.as_ref()?.layout();
                Some(Output {
                    layout,
                    memory: workspace.take(layout.dense_bytes()),
                })
            })
            .collect();
        let (input_copies, output_copies) = copies.split_at_mut(inputs.len());

        let mut sources = PerOperand::new();
        for (&input, copy) in inputs.iter().zip(input_copies) {
            if let Some(copy) = copy {
                self.launch(
                    &Descriptor::Copy,
                    &[input],
                    &mut [copy.reborrow()],
                    workspace.reborrow(),
                )?;
            }
            sources.extend([copy.as_ref().map_or(input, Output::as_input)]);
        }
        let targets = outputs.iter_mut().zip(&mut *output_copies);
        let mut targets: PerOperand<_> = targets
            .map(|(output, copy)| copy.as_mut().map_or(output.reborrow(), Output::reborrow))
            .collect();
        self.launch(descriptor, &sources, &mut targets, workspace.reborrow())?;
        drop(targets);
        for (output, copy) in outputs.iter_mut().zip(output_copies) {
            if let Some(copy) = copy {
                self.launch(
                    &Descriptor::Copy,
                    &[copy.as_input()],
                    &mut [output.reborrow()],
                    workspace.reborrow(),
                )?;
            }
        }
        Ok(())
    }
}

impl<const RANK: usize> KernelPlan<RANK> {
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
        for (Input { layout, memory }, planned) in operands.zip(&self.layouts) {
            let (planned, dtype) = (planned.layout(), layout.dtype());
            ErrorKind::expect_dtype(planned.dtype(), dtype)?;
            ErrorKind::InvalidLayout(
                "an operand's shape or strides are not those that were planned",
            )
            .unless(layout.shape() == planned.shape() && layout.strides() == planned.strides())?;
            let (needed, got) = (layout.reach().end, memory.len() / dtype.size());
            ErrorKind::BufferTooSmall { needed, got }.unless(needed <= got)?;
            let is_aligned =
                needed == 0 || memory.as_ptr().addr().is_multiple_of(dtype.alignment());
            ErrorKind::MisalignedOperand {
                needed: dtype.alignment(),
            }
            .unless(is_aligned)?;
        }
        Ok(())
    }
}

fn layouts_of<'a>(inputs: &[Input<'a>], outputs: &[Output<'a>]) -> PerOperand<Layout<'a>> {
    let outputs = outputs.iter().map(|output| output.layout);
    inputs
        .iter()
        .map(|input| input.layout)
        .chain(outputs)
        .collect()
}
