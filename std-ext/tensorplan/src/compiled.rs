//! A program on a device.

use crate::cache::PlanCache;
use crate::{Device, Program, Result, Session};
use std::sync::Arc;
use tensorplan_compiler::report::Report;
use tensorplan_compiler::{Compiled, Options};
use tensorplan_core::kernel::Target;
use tensorplan_core::tensor::Layout;
use tensorplan_graph::{Array, Bindings, Error as GraphError};

/// How many sizes of the named dimensions keep their plans.
const CACHED_PLANS: usize = 16;

/// A program that is ready to run. It is `Send` and `Sync`, clones share its plans,
/// and each thread runs it through a [`Session`] of its own.
#[derive(Clone)]
pub struct CompiledProgram(Arc<Shared>);

struct Shared {
    program: Program,
    device: Device,
    options: Options,
    /// By the sizes of the named dimensions, and the strides of any borrowed inputs.
    plans: PlanCache<(Bindings, Vec<Vec<isize>>)>,
}

impl CompiledProgram {
    /// With open dimensions, planning waits until their sizes are known.
    pub(crate) fn new(program: Program, device: Device, options: Options) -> Result<Self> {
        let compiled = Self(
            Shared {
                program,
                device,
                options,
                plans: PlanCache::new(CACHED_PLANS),
            }
            .into(),
        );
        compiled.fixed_plan()?;
        Ok(compiled)
    }

    /// The program.
    pub fn program(&self) -> &Program {
        &self.0.program
    }

    /// The device.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Memory for one run at a time, in the program's initial state.
    pub fn session(&self) -> Result<Session> {
        Session::new(self.clone())
    }

    /// The kernels and buffers of the plan for these sizes of the named dimensions.
    pub fn report(&self, bindings: &Bindings) -> Result<Report> {
        Ok(self.plan_for(bindings.clone(), &[])?.report.clone())
    }

    /// How many plans have been compiled so far.
    pub fn compilations(&self) -> usize {
        self.0.plans.compilations()
    }

    /// The only plan, if there are no open dimensions.
    pub(crate) fn fixed_plan(&self) -> Result<Option<Arc<Compiled>>> {
        let mut sizes = self
            .program()
            .inputs()
            .iter()
            .flat_map(|port| &port.tensor_type.shape);
        (sizes.all(|size| size.fixed().is_some()) && self.program().function().sizes.is_empty())
            .then(|| self.plan_for(Bindings::new(), &[]))
            .transpose()
    }

    /// The plan for these inputs, by their shapes and by any sizes that depend on their data.
    pub(crate) fn plan_for_arrays(&self, inputs: &[&Array]) -> Result<Arc<Compiled>> {
        let types: Vec<_> = inputs.iter().map(|input| input.tensor_type()).collect();
        let mut bindings = self.program().bind(&types, Bindings::new())?;
        for (name, graph) in &self.program().function().sizes {
            let graph = graph.specialize(&bindings)?;
            graph.check()?;
            let values = self.device().evaluate(graph, inputs)?;
            let value = values
                .first()
                .and_then(|value| value.as_slice::<i64>().ok()?.first().copied());
            let size = value
                .and_then(|value| value.try_into().ok())
                .ok_or_else(|| GraphError::InvalidDimension {
                    size: name.as_str().into(),
                })?;
            if bindings.insert(name.clone(), size).is_some() {
                return Err(GraphError::DuplicateName { name: name.clone() }.into());
            }
        }
        self.plan_for(bindings, &[])
    }

    /// `layouts` are those of borrowed inputs; none means that all are dense.
    pub(crate) fn plan_for(
        &self,
        bindings: Bindings,
        layouts: &[Layout<'_>],
    ) -> Result<Arc<Compiled>> {
        let Shared {
            program,
            device,
            options,
            plans,
        } = &*self.0;
        let key = (
            bindings,
            layouts
                .iter()
                .map(|layout| layout.strides().to_vec())
                .collect(),
        );
        plans.get_or_compile(key, |(bindings, _)| {
            device
                .backend
                .compile(&program.function().specialize(bindings)?, layouts, *options)
        })
    }

    pub(crate) fn target(&self) -> &dyn Target {
        &*self.0.device.backend.target
    }
}

impl std::fmt::Debug for CompiledProgram {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("CompiledProgram")
            .field("device", self.device())
            .finish_non_exhaustive()
    }
}
