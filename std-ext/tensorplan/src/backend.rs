//! What stands behind a device: its target, and the plans that evaluate its tensors.

use crate::cache::PlanCache;
use crate::memory::Memory;
use crate::{Error, Result};
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use tensorplan_compiler::{Compiled, Interface, Options, SharedConstants};
use tensorplan_core::ErrorKind;
use tensorplan_core::kernel::Target;
use tensorplan_core::tensor::Layout;
use tensorplan_core::transfer::Engine;
use tensorplan_graph::ir::Graph;
use tensorplan_graph::{Array, Evaluator, Function};

/// How many histories keep their plans.
const CACHED_PLANS: usize = 256;

pub struct Backend {
    name: String,
    engine: Engine,
    pub target: Arc<dyn Target + Send + Sync>,
    plans: PlanCache<Graph>,
    constants: SharedConstants,
    /// The arena of the last evaluation, for the next one.
    spare_memory: Mutex<Option<Memory>>,
}

impl Backend {
    pub fn new(name: &str, engine: Engine, target: Arc<dyn Target + Send + Sync>) -> Self {
        Self {
            name: name.to_owned(),
            engine,
            target,
            plans: PlanCache::new(CACHED_PLANS),
            constants: SharedConstants::default(),
            spare_memory: None.into(),
        }
    }

    pub fn compilations(&self) -> usize {
        self.plans.compilations()
    }

    pub fn compile(
        &self,
        function: &Function,
        layouts: &[Layout<'_>],
        options: Options,
    ) -> Result<Compiled> {
        tensorplan_compiler::compile_sharing(
            function,
            layouts,
            &*self.target,
            options,
            &self.constants,
        )
        .map_err(|error| match error.kind() {
            Some(ErrorKind::UnsupportedDTypeForTarget { dtype }) => {
                Error::UnsupportedDTypeForDevice {
                    dtype,
                    device: self.name.clone(),
                }
            }
            _ => error.into(),
        })
    }

    fn run(&self, graph: Graph, inputs: &[&Array]) -> Result<Vec<Array>> {
        let compiled = self.plans.get_or_compile(graph, |graph| {
            self.compile(&graph.clone().into(), &[], Options::new(Interface::Host))
        })?;
        let spare = || {
            self.spare_memory
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        let mut memory = spare().take().map_or_else(Memory::new, Ok)?;
        let mut outputs = Memory::outputs_for(&compiled)?;
        memory.fit(&compiled)?;
        memory.run(
            &compiled,
            inputs.iter().map(|input| input.bytes().into()),
            &mut outputs,
            |run| self.target.finish(run),
        )?;
        *spare() = Some(memory);
        Ok(outputs)
    }
}

impl Evaluator for Backend {
    fn engine(&self) -> Engine {
        self.engine
    }

    fn evaluate(&self, graph: Graph, inputs: &[&Array]) -> tensorplan_graph::Result<Vec<Array>> {
        self.run(graph, inputs)
            .map_err(|error| tensorplan_graph::Error::Evaluation {
                kind: error.kind(),
                cause: error.into(),
            })
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.name)
    }
}
