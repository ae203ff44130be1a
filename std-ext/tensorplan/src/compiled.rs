//! A program on a device.

use crate::cache::PlanCache;
use crate::{Device, Program, Result, Session};
use std::sync::Arc;
use tensorplan_compiler::report::Report;
use tensorplan_compiler::{Compiled, Options};
use tensorplan_graph::Bindings;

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
    plans: PlanCache<Bindings>,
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
        Ok(self.plan(bindings.clone())?.report.clone())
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
        sizes
            .all(|size| size.fixed().is_some())
            .then(|| self.plan(Bindings::new()))
            .transpose()
    }

    pub(crate) fn plan(&self, bindings: Bindings) -> Result<Arc<Compiled>> {
        let Shared {
            program,
            device,
            options,
            plans,
        } = &*self.0;
        plans.get_or_compile(bindings, |bindings| {
            Ok(tensorplan_compiler::compile(
                &program.function().specialize(bindings)?,
                device.target(),
                *options,
            )?)
        })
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
