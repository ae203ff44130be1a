//! Turns a descriptor into a task.

use super::lowering::{Binding, Lowering};
use crate::Result;
use crate::schedule::{Home, KernelTask, Task};
use tensorplan_core::descriptor::{Descriptor, OperandSet};
use tensorplan_core::kernel::Problem;
use tensorplan_graph::AlignedBytes;
use tensorplan_graph::ir::TensorType;

impl Lowering<'_> {
    /// The results of `descriptor`, folded if they can be, and else in new buffers.
    pub fn compute(
        &mut self,
        descriptor: &Descriptor,
        inputs: &[Binding],
        types: &[&TensorType],
        reason: &str,
    ) -> Result<Vec<Binding>> {
        if let Some(arrays) = self.fold(descriptor, inputs, types) {
            return arrays
                .into_iter()
                .map(|array| self.constant(array))
                .collect();
        }
        let outputs = types
            .iter()
            .map(|output| self.allocate(output, Home::Arena, reason));
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        self.emit(descriptor, inputs, &outputs)?;
        Ok(outputs)
    }

    /// `value` if it is dense, and else a dense copy.
    pub fn dense(&mut self, value: &Binding, reason: &str) -> Result<Binding> {
        if value.layout().is_dense() {
            return Ok(value.clone());
        }
        let copy = self.compute(
            &Descriptor::Copy,
            std::slice::from_ref(value),
            &[&value.tensor_type()],
            reason,
        );
        Ok(copy?.remove(0))
    }

    pub fn copy(&mut self, source: &Binding, target: &Binding) -> Result<()> {
        self.emit(
            &Descriptor::Copy,
            std::slice::from_ref(source),
            std::slice::from_ref(target),
        )
    }

    /// Adds a task that writes to existing buffers.
    fn emit(
        &mut self,
        descriptor: &Descriptor,
        inputs: &[Binding],
        outputs: &[Binding],
    ) -> Result<()> {
        let suited = |input| match descriptor.follows_strides() {
            true => Ok(Binding::clone(input)),
            false => self.dense(input, "the kernel needs a dense input"),
        };
        let inputs = inputs.iter().map(suited).collect::<Result<Vec<_>>>()?;
        let layouts: Vec<_> = inputs.iter().chain(outputs).map(Binding::layout).collect();
        descriptor.check(&layouts)?;
        if outputs.iter().all(|output| output.layout().elements() == 0) {
            return Ok(());
        }

        let constants: Vec<_> = inputs
            .iter()
            .map(|input| Some(&self.constant_bytes(input)?[input.slot().range]))
            .collect();
        let known = (0..inputs.len()).filter(|&input| constants[input].is_some());
        let problem = Problem {
            descriptor,
            layouts: &layouts,
            frozen: known.fold(OperandSet::NONE, OperandSet::with),
        };
        let selection = self.target.select(&problem)?;
        let mut image = AlignedBytes::zeroed(selection.image_bytes())?;
        let values: Vec<&[u8]> = constants
            .into_iter()
            .map(Option::unwrap_or_default)
            .collect();
        selection.write_image(&problem, &values, &mut image);

        let passed = inputs
            .iter()
            .enumerate()
            .filter(|&(input, _)| !selection.needs.absorbed.contains(input));
        let task = KernelTask {
            selection,
            image,
            inputs: passed.map(|(_, input)| input.slot()).collect(),
            outputs: outputs.iter().map(Binding::slot).collect(),
            name: self.name.clone(),
            operations: operations(descriptor),
            results: outputs
                .iter()
                .map(|output| output.tensor_type().to_string())
                .collect(),
            macs: descriptor.macs(&layouts),
        };
        self.schedule.tasks.push(Task::Kernel(task.into()));
        Ok(())
    }
}

/// The stages of a descriptor, for the report.
fn operations(descriptor: &Descriptor) -> Vec<&'static str> {
    let Descriptor::QuantizedConv(conv) = descriptor else {
        return vec![descriptor.name()];
    };
    let has_activation = !conv.output.is_full() || conv.output.zero_point == i8::MIN;
    let optional = [
        (has_activation, "activation"),
        (conv.residual.is_some(), "add"),
    ];
    let optional = optional
        .into_iter()
        .filter_map(|(present, name)| present.then_some(name));
    ["convolution", "bias", "requantise"]
        .into_iter()
        .chain(optional)
        .collect()
}
