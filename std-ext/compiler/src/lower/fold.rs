//! Constant folding, by the portable kernels.

use super::lowering::{Binding, Lowering};
use crate::schedule::Home;
use tensorplan_core::Scalar;
use tensorplan_core::backend::{Backend, KernelBackend};
use tensorplan_core::descriptor::{Descriptor, MAX_OPERANDS};
use tensorplan_core::kernel::Portable;
use tensorplan_core::tensor::{Input, LayoutBuf, MAX_RANK, Output};
use tensorplan_graph::ir::TensorType;
use tensorplan_graph::{AlignedBytes, Array};

/// How many bytes folding may add to the constants. Beyond that, such as for a
/// broadcast, the work is left to the run.
const GROWTH_LIMIT: usize = 256;

impl Lowering<'_> {
    /// The whole buffer behind `value`, if it is a constant.
    pub fn constant_bytes(&self, value: &Binding) -> Option<&[u8]> {
        match &self.schedule[value.buffer].home {
            Home::Constant(array) => Some(array.bytes()),
            _ => None,
        }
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
        types: &[&TensorType],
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
        let inputs: Vec<Input<'_>> = inputs.iter().map(input).collect::<Option<_>>()?;
        let dense = types
            .iter()
            .map(|output| LayoutBuf::<MAX_RANK>::dense(output.dtype, &output.shape).ok());
        let dense: Vec<_> = dense.collect::<Option<_>>()?;
        let read: usize = inputs
            .iter()
            .enumerate()
            .filter(|&(index, _)| descriptor.reads(index))
            .map(|(_, input)| input.layout().byte_reach().len())
            .sum();
        if dense
            .iter()
            .map(|output| output.layout().dense_bytes())
            .sum::<usize>()
            > read + GROWTH_LIMIT
        {
            return None;
        }

        let backend = KernelBackend::<_, MAX_RANK, MAX_OPERANDS>(Portable);
        let layouts: Vec<_> = inputs
            .iter()
            .map(Input::layout)
            .chain(dense.iter().map(LayoutBuf::layout))
            .collect();
        let plan = backend.plan(&mut (), descriptor, &layouts).ok()?;
        let mut workspace = AlignedBytes::zeroed(backend.workspace_size(&plan)).ok()?;
        let arrays = types
            .iter()
            .map(|output| Array::zeros(output.dtype, &output.shape).ok());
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
                &inputs,
                Scalar::ZERO,
                &mut outputs,
                &mut workspace,
            )
            .ok()?;
        Some(arrays)
    }
}
