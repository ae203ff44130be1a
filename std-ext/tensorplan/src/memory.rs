//! The memory that a plan runs in.

use crate::{Error, Result};
use tensorplan_compiler::Compiled;
use tensorplan_core::plan::{Base, Region, Run, Source};
use tensorplan_graph::{AlignedBytes, Array, Port};

pub struct Memory {
    arena: AlignedBytes,
    state: AlignedBytes,
    initial_state: Vec<u8>,
    bases: Vec<Base>,
}

impl Memory {
    pub fn new() -> Result<Self> {
        Ok(Self {
            arena: AlignedBytes::zeroed(0)?,
            state: AlignedBytes::zeroed(0)?,
            initial_state: Vec::new(),
            bases: Vec::new(),
        })
    }

    pub fn outputs_for(compiled: &Compiled) -> Result<Vec<Array>> {
        let zeros = |port: &Port| {
            Ok(Array::zeros(
                port.tensor_type.dtype,
                &port.tensor_type.shape,
            )?)
        };
        compiled.outputs.iter().map(zeros).collect()
    }

    /// Makes room for a plan. The state has the same layout in all of a program's plans,
    /// so it carries over.
    pub fn fit(&mut self, compiled: &Compiled) -> Result<()> {
        if self.arena.len() < compiled.plan.bytes_of(Region::ARENA) {
            self.arena = AlignedBytes::zeroed(compiled.plan.bytes_of(Region::ARENA))?;
        }
        if self.state.len() != compiled.initial_state.len() {
            self.state = AlignedBytes::copy_of(&compiled.initial_state)?;
            self.initial_state.clone_from(&compiled.initial_state);
        }
        self.bases
            .resize(compiled.plan.parts().regions.len(), Base::default());
        Ok(())
    }

    pub fn reset(&mut self) {
        self.state.copy_from_slice(&self.initial_state);
    }

    /// Starts a run, and has `drive` finish it.
    #[inline]
    pub fn run<'a>(
        &'a mut self,
        compiled: &'a Compiled,
        inputs: impl Iterator<Item = Source<'a>>,
        outputs: &'a mut [Array],
        drive: impl FnOnce(&mut Run<'_>) -> tensorplan_core::Result<()>,
    ) -> Result<()> {
        if let Some((port, output)) = compiled
            .outputs
            .iter()
            .zip(&*outputs)
            .find(|(port, output)| !output.has_type(&port.tensor_type))
        {
            return Err(Error::OutputMismatch {
                name: port.name.clone(),
                expected: port.tensor_type.clone(),
                got: output.tensor_type(),
            });
        }
        let mut run = compiled.plan.start(
            &mut self.bases,
            [&mut self.arena, &mut self.state],
            inputs.chain(compiled.weights.iter().map(|array| array.bytes().into())),
            outputs.iter_mut().map(Array::bytes_mut),
        )?;
        drive(&mut run).map_err(|cause| {
            let step = cause
                .step
                .and_then(|step| compiled.report.steps.get(step as usize));
            step.map_or(cause.into(), |step| Error::Run {
                node: step.name.clone(),
                cause,
            })
        })
    }
}
