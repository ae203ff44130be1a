//! A program on a device.

use crate::cache::PlanCache;
use crate::segments::Stage;
use crate::{Device, Program, Result, Session};
use std::sync::Arc;
use tensorplan_compiler::Options;
use tensorplan_compiler::report::Report;
use tensorplan_core::kernel::Target;
use tensorplan_core::tensor::Layout;
use tensorplan_graph::{Array, Bindings, Segment};

/// How many sizes of the named dimensions keep their plans.
const CACHED_PLANS: usize = 16;
/// The same for a program that runs in segments, where one run takes several plans.
const CACHED_SEGMENTS: usize = 128;

/// A program that is ready to run. It is `Send` and `Sync`, clones share its plans,
/// and each thread runs it through a [`Session`] of its own.
#[derive(Clone)]
pub struct CompiledProgram(Arc<Shared>);

struct Shared {
    program: Program,
    device: Device,
    options: Options,
    plans: PlanCache<Key, Stage>,
}

/// What a plan is made for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    bindings: Bindings,
    /// Those of any borrowed inputs.
    strides: Vec<Vec<isize>>,
    /// The values that the earlier segments found.
    pub answers: Vec<Array>,
}

impl Key {
    pub fn new(bindings: Bindings, layouts: &[Layout<'_>]) -> Self {
        let strides = layouts
            .iter()
            .map(|layout| layout.strides().to_vec())
            .collect();
        Self {
            bindings,
            strides,
            answers: Vec::new(),
        }
    }
}

impl CompiledProgram {
    /// With open dimensions, planning waits until their sizes are known.
    pub(crate) fn new(program: Program, device: Device, options: Options) -> Result<Self> {
        let function = program.function();
        let is_whole = function.sizes.is_empty() && function.obstacle().is_none();
        let plans = PlanCache::new(if is_whole {
            CACHED_PLANS
        } else {
            CACHED_SEGMENTS
        });
        let compiled = Self(
            Shared {
                program,
                device,
                options,
                plans,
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
        Ok(self.whole_plan(bindings)?.compiled.report.clone())
    }

    /// How many plans have been compiled so far.
    pub fn compilations(&self) -> usize {
        self.0.plans.compilations()
    }

    /// The plan that needs no inputs to choose it, if there is one.
    pub(crate) fn fixed_plan(&self) -> Result<Option<Arc<Stage>>> {
        let function = self.program().function();
        let mut sizes = function
            .inputs
            .iter()
            .flat_map(|port| &port.tensor_type.shape);
        let is_fixed = sizes.all(|size| size.evaluate(&function.default_sizes).is_ok());
        (is_fixed && function.sizes.is_empty() && function.obstacle().is_none())
            .then(|| self.whole_plan(&Bindings::new()))
            .transpose()
    }

    /// The plan for these sizes, if no data has to be read to find it.
    fn whole_plan(&self, bindings: &Bindings) -> Result<Arc<Stage>> {
        let function = self.program().function();
        let key = Key::new(function.with_default_sizes(bindings), &[]);
        if let Some(stage) = self.cached(&key).filter(|stage| stage.is_last) {
            return Ok(stage);
        }
        self.compile(
            key,
            Segment {
                function: function.specialize(bindings)?,
                carried: Vec::new(),
            },
            true,
            &[],
        )
    }

    pub(crate) fn cached(&self, key: &Key) -> Option<Arc<Stage>> {
        self.0.plans.get(key)
    }

    pub(crate) fn compile(
        &self,
        key: Key,
        Segment { function, carried }: Segment,
        is_last: bool,
        layouts: &[Layout<'_>],
    ) -> Result<Arc<Stage>> {
        let Shared {
            device,
            options,
            plans,
            ..
        } = &*self.0;
        plans.get_or_compile(key, |_| {
            Ok(Stage {
                compiled: device.backend.compile(&function, layouts, *options)?,
                carried,
                is_last,
            })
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
