//! Constant folding, by the portable kernels.

use super::lowering::{Binding, Lowering};
use crate::fuse::SMALL_CONSTANT;
use crate::schedule::Home;
use tensorplan_core::Scalar;
use tensorplan_core::backend::{Backend, KernelBackend};
use tensorplan_core::descriptor::{Descriptor, MAX_OPERANDS};
use tensorplan_core::kernel::Portable;
use tensorplan_core::tensor::{Input, LayoutBuf, MAX_RANK, Output};

use tensorplan_graph::{AlignedBytes, Array};

/// How many elements folding may add to the constants, for firmware and for a host. Beyond that,
/// such as for a broadcast, the work is left to the run.
const GROWTH_LIMITS: [usize; 2] = [SMALL_CONSTANT, 4096];

impl Lowering<'_> {
    /// The whole buffer behind `value`, if it is a constant.
    pub fn constant_bytes(&self, value: &Binding) -> Option<&[u8]> {
        self.schedule[value.buffer].constant().map(Array::bytes)
    }

    /// The value of every element, if `value` is a constant that has only one.
    pub fn literal(&self, value: &Binding) -> Option<Scalar> {
        let element = self
            .constant_bytes(value)?
            .get(value.layout().byte_reach())?;
        (element.len() == value.layout().dtype().size())
            .then(|| Scalar::read(value.layout().dtype(), element))
    }

    /// Whether the elements of `value` are their own positions.
    pub fn is_counter(&self, value: &Binding) -> bool {
        matches!(self.schedule[value.buffer].home, Home::Nowhere)
    }

    /// The results, if every input is constant. A failure is left for the run to
    /// meet, since the node may lie in a branch that is never taken.
    pub fn fold(
        &self,
        descriptor: &Descriptor<'_>,
        inputs: &[Binding],
        outputs: &[LayoutBuf<MAX_RANK>],
    ) -> Option<Vec<Array>> {
        let input = |value| {
            Some(Input::new(
                Binding::layout(value),
                if self.is_counter(value) {
                    &[]
                } else {
                    self.constant_bytes(value)?
                },
            ))
        };
        let operands: Vec<Input<'_>> = inputs.iter().map(input).collect::<Option<_>>()?;
        let read = operands
            .iter()
            .enumerate()
            .filter(|&(index, _)| descriptor.reads(index));
        let read: usize = read.map(|(_, input)| input.layout().reach().len()).sum();
        if outputs
            .iter()
            .map(|output| output.layout().elements())
            .sum::<usize>()
            > read + GROWTH_LIMITS[usize::from(self.is_host)]
        {
            return None;
        }
        let sources: Vec<_> = inputs
            .iter()
            .map(|input| self.schedule[input.buffer].constant())
            .collect();
        let method = || {
            let layouts = inputs
                .iter()
                .map(Binding::layout)
                .chain(outputs.iter().map(LayoutBuf::layout));
            format!(
                "{descriptor:?} {:?} {:?}",
                Vec::from_iter(layouts),
                Vec::from_iter(sources.iter().map(Option::is_some))
            )
        };
        self.shared
            .derive(
                &Vec::from_iter(sources.iter().flatten().copied()),
                method,
                || evaluate(descriptor, &operands, outputs).ok_or(()),
            )
            .ok()
    }
}

/// The results are dense, whatever the strides of `outputs`.
fn evaluate(
    descriptor: &Descriptor<'_>,
    inputs: &[Input<'_>],
    outputs: &[LayoutBuf<MAX_RANK>],
) -> Option<Vec<Array>> {
    let dense = outputs.iter().map(|output| {
        LayoutBuf::<MAX_RANK>::dense(output.layout().dtype(), output.layout().shape()).ok()
    });
    let dense: Vec<_> = dense.collect::<Option<_>>()?;
    let backend = KernelBackend::<_, MAX_RANK, MAX_OPERANDS>(Portable);
    let layouts: Vec<_> = inputs
        .iter()
        .map(Input::layout)
        .chain(dense.iter().map(LayoutBuf::layout))
        .collect();
    let plan = backend.plan(&mut (), descriptor, &layouts).ok()?;
    let mut workspace = AlignedBytes::zeroed(backend.workspace_size(&plan)).ok()?;
    let arrays = dense
        .iter()
        .map(|output| Array::zeros(output.layout().dtype(), output.layout().shape()).ok());
    let mut arrays: Vec<_> = arrays.collect::<Option<_>>()?;
    let outputs = arrays.iter_mut().zip(&dense);
    let mut outputs: Vec<_> = outputs
        .map(|(array, dense)| Output::new(dense.layout(), array.bytes_mut()))
        .collect();
    backend
        .execute(
            &mut (),
            &plan,
            Scalar::ONE,
            inputs,
            Scalar::ZERO,
            &mut outputs,
            &mut workspace,
        )
        .ok()?;
    Some(arrays)
}
