//! The memory and state of one user of a compiled program.

use crate::memory::Memory;
use crate::segments::{self, Prepared};
use crate::{CompiledProgram, Error, Outputs, Result};

use std::time::{Duration, Instant};
use tensorplan_compiler::Compiled;
use tensorplan_compiler::report::Report;
use tensorplan_core::kernel::Target;
use tensorplan_core::plan::{Run, Source};
use tensorplan_core::tensor::Input;
use tensorplan_graph::ir::TensorType;
use tensorplan_graph::{Array, Bindings, Tensor};

/// Runs a [`CompiledProgram`], and keeps its state from one run to the next.
pub struct Session {
    program: CompiledProgram,
    /// The plan for the shapes of the last run on arrays.
    plan: Option<Prepared>,
    memory: Memory,
    /// For the segments before the last, which have no part in the state.
    early_memory: Memory,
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
        let (plan, mut memory) = (program.fixed_plan()?, Memory::new()?);
        plan.iter()
            .try_for_each(|stage| memory.fit(&stage.compiled))?;
        Ok(Self {
            program,
            plan: plan.map(|stage| Prepared {
                stage,
                kept: Vec::new(),
            }),
            memory,
            early_memory: Memory::new()?,
        })
    }

    /// Runs on named arrays, and allocates the outputs.
    pub fn run<'a>(
        &mut self,
        inputs: impl IntoIterator<Item = (&'a str, &'a Array)>,
    ) -> Result<Outputs> {
        let inputs = self.program.program().order_inputs(inputs)?;
        let mut outputs = self.allocate_outputs(&inputs)?;
        self.execute(&inputs, &mut outputs, |target, run| target.finish(run))?;
        Ok(outputs)
    }

    /// Runs on named tensors, which must be on the program's device or on none, and gives the
    /// outputs on that device.
    pub fn run_tensors<'a>(
        &mut self,
        inputs: impl IntoIterator<Item = (&'a str, &'a Tensor)>,
    ) -> Result<Vec<Tensor>> {
        let device = self.program.device().clone();
        let value = |(name, tensor): (&'a str, &Tensor)| match tensor
            .device()
            .filter(|own| own.engine().id != device.engine().id)
        {
            Some(own) => Err(Error::DeviceMismatch {
                name: name.to_owned(),
                expected: device.to_string(),
                got: own.to_string(),
            }),
            None => Ok((name, tensor.to(&device)?.to_array()?)),
        };
        let arrays = inputs.into_iter().map(value).collect::<Result<Vec<_>>>()?;
        let outputs = Vec::from(self.run(arrays.iter().map(|(name, array)| (*name, array)))?);
        outputs
            .into_iter()
            .map(|output| Ok(Tensor::constant(output).to(&device)?))
            .collect()
    }

    /// Runs on named views with any strides, which are read where they are. Each set of
    /// strides has a plan of its own.
    pub fn run_borrowed<'a>(
        &mut self,
        inputs: impl IntoIterator<Item = (&'a str, Input<'a>)>,
    ) -> Result<Outputs> {
        let program = self.program.program();
        let inputs = program.order_inputs(inputs)?;
        let types: Vec<_> = inputs
            .iter()
            .map(|input| TensorType {
                dtype: input.layout().dtype(),
                shape: input.layout().shape().to_vec(),
            })
            .collect();
        let layouts = Vec::from_iter(inputs.iter().map(Input::layout));
        let sources = inputs
            .into_iter()
            .map(Source::try_from)
            .collect::<Result<Vec<_>, _>>()?;
        let bindings = program.bind(&types, Bindings::new())?;
        let Prepared { stage, kept } = segments::prepare(
            &self.program,
            bindings,
            &layouts,
            &sources,
            &mut self.early_memory,
        )?;

        let mut arrays = Memory::outputs_for(&stage.compiled)?;
        let sources = sources.into_iter().chain(stage.carried(&kept));
        self.memory.fit(&stage.compiled)?;
        self.memory
            .run(&stage.compiled, sources, &mut arrays, |run| {
                self.program.target().finish(run)
            })?;
        Ok(Outputs {
            program: program.clone(),
            arrays,
        })
    }

    /// Outputs of the types that these inputs lead to, for [`Self::run_into`].
    pub fn allocate_outputs(&mut self, inputs: &[&Array]) -> Result<Outputs> {
        let arrays = Memory::outputs_for(self.select_plan(inputs)?)?;
        Ok(Outputs {
            program: self.program.program().clone(),
            arrays,
        })
    }

    /// Runs on inputs in the program's order. While their shapes stay the same, no size
    /// depends on their data, and no clone shares an output, this allocates nothing.
    pub fn run_into(&mut self, inputs: &[&Array], outputs: &mut [Array]) -> Result<()> {
        self.select_plan(inputs)?;
        self.execute(inputs, outputs, |target, run| target.finish(run))
    }

    /// [`Self::run_into`], with a call after each kernel.
    pub fn run_observed(
        &mut self,
        inputs: &[&Array],
        outputs: &mut [Array],
        mut observer: impl FnMut(StepEvent<'_>),
    ) -> Result<()> {
        self.select_plan(inputs)?;
        self.execute(inputs, outputs, |target, run| {
            while let Some(mut job) = run.next_job()? {
                let (step, start) = (job.step().unwrap_or_default(), Instant::now());
                target.drive(&mut job)?;
                observer(StepEvent {
                    step,
                    duration: start.elapsed(),
                    outputs: run.outputs_of(step).collect(),
                });
            }
            Ok(())
        })
    }

    /// The kernels and buffers of the plan for these inputs. If their data decides shapes, the
    /// segments that find those are run, and the report is of the last segment.
    pub fn report(&mut self, inputs: &[&Array]) -> Result<Report> {
        Ok(self.select_plan(inputs)?.report.clone())
    }

    /// Returns to the program's initial state.
    pub fn reset(&mut self) {
        self.memory.reset();
    }

    /// Runs the plan that was just selected.
    fn execute(
        &mut self,
        inputs: &[&Array],
        outputs: &mut [Array],
        drive: impl FnOnce(&dyn Target, &mut Run<'_>) -> tensorplan_core::Result<()>,
    ) -> Result<()> {
        let Prepared { stage, kept } = self.plan.as_ref().expect("a plan was just selected");
        let sources = inputs
            .iter()
            .map(|input| input.bytes().into())
            .chain(stage.carried(kept));
        self.memory.run(&stage.compiled, sources, outputs, |run| {
            drive(self.program.target(), run)
        })
    }

    /// The current plan if the inputs suit it, and else theirs, which becomes current.
    #[inline]
    fn select_plan(&mut self, inputs: &[&Array]) -> Result<&Compiled> {
        let suits = |Prepared { stage, kept }: &Prepared| {
            let ports = &stage.compiled.inputs;
            kept.is_empty()
                && ports.len() == inputs.len()
                && ports
                    .iter()
                    .zip(inputs)
                    .all(|(port, input)| input.has_type(&port.tensor_type))
        };
        if !self.plan.as_ref().is_some_and(suits) {
            self.plan = Some(self.prepare(inputs)?);
        }
        Ok(&self
            .plan
            .as_ref()
            .expect("a plan was just selected")
            .stage
            .compiled)
    }

    fn prepare(&mut self, inputs: &[&Array]) -> Result<Prepared> {
        let types = Vec::from_iter(inputs.iter().map(|input| input.tensor_type()));
        let sources = Vec::from_iter(inputs.iter().map(|input| input.bytes().into()));
        let bindings = self.program.program().bind(&types, Bindings::new())?;
        let prepared = segments::prepare(
            &self.program,
            bindings,
            &[],
            &sources,
            &mut self.early_memory,
        )?;
        self.memory.fit(&prepared.stage.compiled)?;
        Ok(prepared)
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
