//! Turns a descriptor into a task.

use super::lowering::{Binding, Lowering, dense};
use crate::schedule::{Home, KernelTask, Slot, Task};
use crate::{Error, Result};
use tensorplan_core::DType;
use tensorplan_core::descriptor::{Descriptor, OperandSet};
use tensorplan_core::expression::{Expression, Instruction};
use tensorplan_core::kernel::{KernelEntry, Problem, Repacked};
use tensorplan_core::tensor::{LayoutBuf, MAX_RANK};
use tensorplan_graph::{AlignedBytes, Array};

/// The map that writes its input's positions.
const COUNT: Descriptor<'_> = Descriptor::Map(Expression(&[
    Instruction::position(0, 0),
    Instruction::store(0, 0, DType::I64),
]));

impl Lowering<'_> {
    /// The results of `descriptor`, folded if they can be, and else in new buffers.
    pub fn compute(
        &mut self,
        descriptor: &Descriptor<'_>,
        operations: Vec<&'static str>,
        inputs: &[Binding],
        outputs: &[LayoutBuf<MAX_RANK>],
        reason: &str,
    ) -> Result<Vec<Binding>> {
        let suited = |(index, input): (usize, &Binding)| match descriptor.reads(index)
            && self.is_counter(input)
            || !descriptor.takes(index, input.layout())
        {
            true => self.stored(input, "the next kernel needs it dense"),
            false => Ok(input.clone()),
        };
        let inputs = inputs
            .iter()
            .enumerate()
            .map(suited)
            .collect::<Result<Vec<_>>>()?;
        if let Some(arrays) = self.fold(descriptor, &inputs, outputs) {
            self.schedule.folded.extend(arrays.iter().cloned());
            return arrays
                .into_iter()
                .map(|array| self.constant(array))
                .collect();
        }
        let outputs: Vec<_> = outputs
            .iter()
            .map(|&output| self.allocate_as(output, Home::Arena, reason))
            .collect();
        self.emit(descriptor, operations, &inputs, &outputs)?;
        Ok(outputs)
    }

    /// A dense copy of `value`.
    pub fn stored(&mut self, value: &Binding, reason: &str) -> Result<Binding> {
        Ok(self
            .compute(
                &self.copying(value),
                vec!["copy"],
                std::slice::from_ref(value),
                &[dense(&value.tensor_type())?],
                reason,
            )?
            .remove(0))
    }

    pub fn copy(&mut self, source: &Binding, target: &Binding) -> Result<()> {
        self.emit(
            &self.copying(source),
            vec!["copy"],
            std::slice::from_ref(source),
            std::slice::from_ref(target),
        )
    }

    fn copying(&self, source: &Binding) -> Descriptor<'static> {
        if self.is_counter(source) {
            COUNT
        } else {
            Descriptor::COPY
        }
    }

    fn repack(
        &self,
        kernel: KernelEntry,
        problem: &Problem<'_>,
        repacked: Repacked,
        weights: &Binding,
    ) -> Result<Array> {
        let (source, layout) = (
            self.schedule[weights.buffer]
                .constant()
                .expect("frozen inputs are constants"),
            weights.layout(),
        );
        let method = || {
            let axes = layout.shape().iter().zip(layout.strides()).enumerate();
            let axes = axes.skip_while(|&(axis, (&size, &stride))| {
                axis + 2 < layout.rank() && (size == 1 || stride == 0)
            });
            format!(
                "{:?} {repacked:?} {} {:?}",
                kernel.run_fn(),
                layout.offset(),
                Vec::from_iter(axes.map(|(_, axis)| axis))
            )
        };
        let make = || {
            let mut packed = Array::zeros(DType::U8, &[repacked.bytes])?;
            kernel.repack(
                problem,
                &source.bytes()[weights.slot().range],
                packed.bytes_mut(),
            );
            Ok::<_, Error>(vec![packed])
        };
        Ok(self.shared.derive(&[source], method, make)?.remove(0))
    }

    /// Adds a task that writes to existing buffers.
    fn emit(
        &mut self,
        descriptor: &Descriptor<'_>,
        operations: Vec<&'static str>,
        inputs: &[Binding],
        outputs: &[Binding],
    ) -> Result<()> {
        let layouts: Vec<_> = inputs.iter().chain(outputs).map(Binding::layout).collect();
        descriptor.check(&layouts)?;
        if outputs.iter().all(|output| output.layout().elements() == 0) {
            return Ok(());
        }

        let constants: Vec<_> = inputs
            .iter()
            .map(|input| Some(&self.constant_bytes(input)?[input.slot().range]))
            .collect();
        // Packing would write out what a broadcast only repeats.
        let is_packable = |&input: &usize| {
            constants[input].is_some()
                && (descriptor.parameters().contains(input)
                    || self.literal(&inputs[input]).is_none())
        };
        let frozen = (0..inputs.len())
            .filter(is_packable)
            .fold(OperandSet::NONE, OperandSet::with);
        let problem = Problem {
            descriptor,
            layouts: &layouts,
            frozen,
            blend: None,
        };
        let selection = self
            .target
            .select(&problem)
            .map_err(|cause| match descriptor {
                Descriptor::Custom(custom) => Error::MissingKernel {
                    name: custom.name.to_owned(),
                },
                _ => cause.into(),
            })?;
        let mut image = AlignedBytes::zeroed(selection.image_bytes())?;
        let values: Vec<&[u8]> = constants
            .into_iter()
            .map(Option::unwrap_or_default)
            .collect();
        selection.write_image(&problem, &values, &mut image);

        let mut inputs = inputs.to_vec();
        if let Some(repacked) = selection.needs.repacked {
            let packed = self.repack(
                selection.kernel,
                &problem,
                repacked,
                &inputs[repacked.input],
            )?;
            inputs[repacked.input] = self.constant(packed)?;
        }
        let slot = |(index, input): (usize, &Binding)| {
            if descriptor.reads(index) && !selection.needs.absorbed.contains(index) {
                input.slot()
            } else {
                Slot::NONE
            }
        };
        let task = KernelTask {
            selection,
            image,
            inputs: inputs.iter().enumerate().map(slot).collect(),
            outputs: outputs.iter().map(Binding::slot).collect(),
            name: self.name.clone(),
            operations,
            results: outputs
                .iter()
                .map(|output| output.tensor_type().to_string())
                .collect(),
            macs: descriptor.macs(&layouts),
        };
        self.schedule.usage = self.schedule.usage.with(descriptor.usage(&layouts));
        self.schedule.tasks.push(Task::Kernel(task.into()));
        Ok(())
    }
}
