//! The memory and state of one user of a compiled program.

use crate::{CompiledProgram, Error, Outputs, Result};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tensorplan_compiler::Compiled;
use tensorplan_core::kernel::Target;
use tensorplan_core::plan::{Base, Region, Run};
use tensorplan_graph::{AlignedBytes, Array, Bindings, Port};

/// Runs a [`CompiledProgram`], and keeps its state from one run to the next.
pub struct Session {
    program: CompiledProgram,
    /// The plan for the shapes of the last run.
    plan: Option<Arc<Compiled>>,
    arena: AlignedBytes,
    state: AlignedBytes,
    bases: Vec<Base>,
}

/// A step that has just run.
#[derive(Debug)]
#[non_exhaustive]
pub struct StepEvent<'a> {
    /// Its index in the plan and in the report.
    pub step: usize,
    /// How long it took.
    pub duration: Duration,
    /// The bytes of its outputs.
    pub outputs: Vec<&'a [u8]>,
}

impl Session {
    pub(crate) fn new(program: CompiledProgram) -> Result<Self> {
        let (arena, state) = (AlignedBytes::zeroed(0)?, AlignedBytes::zeroed(0)?);
        let mut session = Self {
            program,
            plan: None,
            arena,
            state,
            bases: Vec::new(),
        };
        if let Some(plan) = session.program.fixed_plan()? {
            session.adopt(plan)?;
        }
        Ok(session)
    }

    /// Runs on named inputs, and allocates the outputs.
    pub fn run<'a>(
        &mut self,
        inputs: impl IntoIterator<Item = (&'a str, &'a Array)>,
    ) -> Result<Outputs> {
        let inputs = self.program.program().order_inputs(inputs)?;
        let mut outputs = self.allocate_outputs(&inputs)?;
        self.run_into(&inputs, &mut outputs)?;
        Ok(outputs)
    }

    /// Outputs of the types that these inputs lead to, for [`Self::run_into`].
    pub fn allocate_outputs(&mut self, inputs: &[&Array]) -> Result<Outputs> {
        let zeros = |port: &Port| Array::zeros(port.tensor_type.dtype, &port.tensor_type.shape);
        self.select_plan(inputs)?;
        let ports = self.plan.iter().flat_map(|plan| &plan.outputs);
        Ok(Outputs {
            program: self.program.program().clone(),
            arrays: ports.map(zeros).collect::<Result<_, _>>()?,
        })
    }

    /// Runs on inputs in the program's order. While their shapes stay the same, and no
    /// clone shares an output, this allocates nothing.
    pub fn run_into(&mut self, inputs: &[&Array], outputs: &mut [Array]) -> Result<()> {
        self.execute(inputs, outputs, |target, run| target.finish(run))
    }

    /// [`Self::run_into`], with a call after each kernel.
    pub fn run_observed(
        &mut self,
        inputs: &[&Array],
        outputs: &mut [Array],
        mut observer: impl FnMut(StepEvent<'_>),
    ) -> Result<()> {
        self.execute(inputs, outputs, |target, run| {
            while let Some(mut job) = run.next_job()? {
                let (step, start) = (job.step().unwrap_or_default(), Instant::now());
                target.drive(&mut job)?;
                let duration = start.elapsed();

                observer(StepEvent {
                    step,
                    duration,
                    outputs: run.outputs_of(step).collect(),
                });
            }
            Ok(())
        })
    }

    /// Returns to the program's initial state.
    pub fn reset(&mut self) {
        if let Some(plan) = &self.plan {
            self.state.copy_from_slice(&plan.initial_state);
        }
    }

    fn execute(
        &mut self,
        inputs: &[&Array],
        outputs: &mut [Array],
        drive: impl FnOnce(&dyn Target, &mut Run<'_>) -> tensorplan_core::Result<()>,
    ) -> Result<()> {
        self.select_plan(inputs)?;
        let compiled = self.plan.as_ref().expect("a plan was just selected");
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
        let (inputs, outputs) = (
            inputs.iter().map(|input| input.bytes()),
            outputs.iter_mut().map(Array::bytes_mut),
        );
        let mut run = compiled.plan.start(
            &mut self.bases,
            [&mut self.arena, &mut self.state],
            inputs,
            outputs,
        )?;
        drive(self.program.device().target(), &mut run).map_err(|cause| {
            let step = cause
                .step
                .and_then(|step| compiled.report.steps.get(step as usize));
            step.map_or(cause.into(), |step| Error::Run {
                node: step.name.clone(),
                cause,
            })
        })
    }

    fn select_plan(&mut self, inputs: &[&Array]) -> Result<()> {
        let fits = |plan: &Arc<Compiled>| {
            plan.inputs.len() == inputs.len()
                && plan
                    .inputs
                    .iter()
                    .zip(inputs)
                    .all(|(port, input)| input.has_type(&port.tensor_type))
        };
        if self.plan.as_ref().is_some_and(fits) {
            return Ok(());
        }
        let bindings = self.program.program().bind(inputs, Bindings::new())?;
        self.adopt(self.program.plan(bindings)?)
    }

    /// The state has the same layout in all of a program's plans, so it carries over.
    fn adopt(&mut self, compiled: Arc<Compiled>) -> Result<()> {
        if self.arena.len() < compiled.plan.bytes_of(Region::ARENA) {
            self.arena = AlignedBytes::zeroed(compiled.plan.bytes_of(Region::ARENA))?;
        }
        if self.plan.is_none() {
            self.state = AlignedBytes::copy_of(&compiled.initial_state)?;
        }
        self.bases
            .resize(compiled.plan.parts().regions.len(), Base::default());
        self.plan = Some(compiled);
        Ok(())
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Session")
            .field("program", &self.program)
            .finish_non_exhaustive()
    }
}
