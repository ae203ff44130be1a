//! One kernel, run out of a workspace.

use crate::descriptor::{Descriptor, MAX_OPERANDS};
use crate::kernel::{Problem, Room, Target};
use crate::plan::Job;
use crate::tensor::{Input, Layout, Output};
use crate::{ErrorKind, Result, Scalar};
use core::{marker::PhantomData, mem};

pub type PerOperand<T> = heapless::Vec<T, MAX_OPERANDS>;

/// The part of a workspace that has not been handed out yet.
pub struct Workspace<'a> {
    rest: &'a mut [u8],
    alignment: usize,
}

impl<'a> Workspace<'a> {
    pub fn new(bytes: &'a mut [u8], alignment: usize) -> Self {
        let padding = bytes.as_ptr().align_offset(alignment).min(bytes.len());
        Self {
            rest: &mut bytes[padding..],
            alignment,
        }
    }

    pub fn take(&mut self, bytes: usize) -> &'a mut [u8] {
        let (taken, rest) =
            mem::take(&mut self.rest).split_at_mut(bytes.next_multiple_of(self.alignment));
        self.rest = rest;
        &mut taken[..bytes]
    }

    pub fn reborrow(&mut self) -> Workspace<'_> {
        Workspace {
            rest: self.rest,
            alignment: self.alignment,
        }
    }
}

pub fn has_no_results(descriptor: &Descriptor<'_>, layouts: &[Layout<'_>]) -> bool {
    layouts[descriptor.inputs()..]
        .iter()
        .all(|output| output.elements() == 0)
}

/// The workspace that [`launch`] takes.
pub fn launch_bytes(
    target: &dyn Target,
    descriptor: &Descriptor<'_>,
    layouts: &[Layout<'_>],
) -> Result<usize> {
    if has_no_results(descriptor, layouts) {
        return Ok(0);
    }
    let selection = target.select(&Problem {
        descriptor,
        layouts,
        frozen: descriptor.parameters(),
        blend: None,
    })?;
    let padded = |bytes: usize| bytes.next_multiple_of(target.alignment());
    Ok(padded(selection.image_bytes()) + target.workers() * padded(selection.needs.scratch_bytes))
}

/// Runs one kernel on checked operands that it takes as they are.
pub fn launch(
    target: &dyn Target,
    descriptor: &Descriptor<'_>,
    blend: Option<[Scalar; 2]>,
    (inputs, outputs): (&[Input<'_>], &mut [Output<'_>]),
    mut workspace: Workspace<'_>,
) -> Result<()> {
    let layouts: PerOperand<_> = inputs
        .iter()
        .map(Input::layout)
        .chain(outputs.iter().map(Output::layout))
        .collect();
    if has_no_results(descriptor, &layouts) {
        return Ok(());
    }
    let problem = Problem {
        descriptor,
        layouts: &layouts,
        frozen: descriptor.parameters(),
        blend,
    };
    let selection = target.select(&problem)?;
    let absorbed = |input| selection.needs.absorbed.contains(input);
    let values: PerOperand<_> = inputs
        .iter()
        .enumerate()
        .map(|(index, input)| {
            input
                .dense_bytes()
                .filter(|_| absorbed(index))
                .unwrap_or_default()
        })
        .collect();
    let image = workspace.take(selection.image_bytes());
    selection.write_image(&problem, &values, image);

    let (mut operands, mut rooms) = (PerOperand::new(), PerOperand::new());
    let addresses = inputs
        .iter()
        .map(|input| input.address().cast_mut())
        .chain(outputs.iter_mut().map(Output::address));
    for (index, (address, layout)) in addresses.zip(&layouts).enumerate() {
        let is_passed = index >= inputs.len() || descriptor.reads(index) && !absorbed(index);
        operands.extend([address]);
        rooms.extend([Room {
            bytes: if is_passed {
                layout.byte_reach().len()
            } else {
                0
            },
            alignment: layout.dtype().alignment(),
        }]);
    }
    let (input_rooms, output_rooms) = rooms.split_at(inputs.len());
    let needs = selection
        .kernel
        .check(image, input_rooms, output_rooms)
        .filter(|needs| *needs == selection.needs);
    let needs = needs.ok_or(ErrorKind::InvalidPlan(
        "a kernel refuses the problem that it selected",
    ))?;

    let (workers, scratch_share) = (
        target.workers().max(1),
        needs.scratch_bytes.next_multiple_of(workspace.alignment),
    );
    let scratch = workspace.take(workers * scratch_share).as_mut_ptr();
    ErrorKind::MisalignedOperand { needed: 8 }
        .unless((scratch.addr() | scratch_share).is_multiple_of(8))?;
    target.drive(&mut Job {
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
