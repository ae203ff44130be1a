//! The passes, in order.

use crate::report::Report;
use crate::{Error, Precision, Result, SharedConstants, assemble, fuse, lower, memory, rewrite};
use std::ops::Range;
use tensorplan_core::expression::Usage;
use tensorplan_core::kernel::{KernelEntry, Target};
use tensorplan_core::plan::{Plan, Storage};
use tensorplan_core::tensor::Layout;
use tensorplan_graph::{Array, Function, Port};

/// Where a plan's inputs and outputs lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interface {
    /// In the caller's own buffers. Inputs are never written.
    Host,
    /// In the arena, where a run may reuse the inputs' memory.
    Firmware,
}

/// The choices that compiling leaves open.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Where inputs and outputs lie.
    pub interface: Interface,
    /// Whether inputs in the arena must outlast the run.
    pub preserve_inputs: bool,
    /// The most RAM that the plan may need, as [`Report::ram_bytes`] counts it.
    pub max_ram: Option<usize>,
    /// Whether operations are merged into fewer kernels.
    pub fuse: bool,
    /// Whether buffers that are not live together share memory.
    pub reuse_buffers: bool,
    /// The precision of the factors of `f32` products.
    pub precision: Precision,
}

impl Options {
    /// Every optimisation, and no limit.
    pub fn new(interface: Interface) -> Self {
        Self {
            interface,
            preserve_inputs: false,
            max_ram: None,
            fuse: true,
            reuse_buffers: true,
            precision: Precision::F32,
        }
    }
}

/// Pools that are vectors.
#[derive(Debug)]
pub struct Owned;

impl Storage for Owned {
    type Pool<T: 'static> = Vec<T>;
}

/// A validated plan, with what is needed to call it and to explain it.
#[non_exhaustive]
pub struct Compiled {
    /// The plan.
    pub plan: Plan<Owned>,
    /// On a host, the large constants. A run takes them after the caller's inputs.
    pub weights: Vec<Array>,
    /// What they were derived from, which other plans will look for.
    pub(crate) _sources: Vec<Array>,
    /// The kernels that its steps name.
    pub kernels: Vec<KernelEntry>,
    /// The scalar operations and dtypes that those kernels need.
    pub usage: Usage,
    /// The inputs.
    pub inputs: Vec<Port>,
    /// The outputs.
    pub outputs: Vec<Port>,
    /// For firmware, the bytes of the arena that hold each input and then each output.
    pub port_ranges: Option<Vec<Range<usize>>>,
    /// The state region before the first run.
    pub initial_state: Vec<u8>,
    /// What was fused, and where the memory goes.
    pub report: Report,
}

/// Compiles `function` for `target`.
pub fn compile(function: &Function, target: &dyn Target, options: Options) -> Result<Compiled> {
    compile_sharing(function, &[], target, options, &SharedConstants::default())
}

/// The same, with the weights that other plans have made. If a host's inputs are not all dense,
/// `layouts` has one for each.
pub fn compile_sharing(
    function: &Function,
    layouts: &[Layout<'_>],
    target: &dyn Target,
    options: Options,
    shared: &SharedConstants,
) -> Result<Compiled> {
    function.check()?;
    let graph = rewrite::reduce_powers(rewrite::simplify(function.graph.clone()));
    let graph = if options.fuse {
        rewrite::recognize(graph)
    } else {
        graph
    };
    let graph = rewrite::narrow(graph, options.precision);
    let graph = if options.interface == Interface::Host {
        rewrite::for_hosts(graph)
    } else {
        graph
    };
    let graph = rewrite::materialize_outputs(graph);
    let fused = fuse::fuse(&graph, options.fuse);
    fuse::check(&fused, options.fuse)?;
    let schedule = lower::lower(function, layouts, &fused, target, options.interface, shared)?;
    let arena = memory::plan_arena(&schedule, target, options)?;
    let compiled = assemble::assemble(function, schedule, &arena, target, options.interface)?;
    check_ram(&compiled.report, options.max_ram)?;
    Ok(compiled)
}

fn check_ram(report: &Report, limit: Option<usize>) -> Result<()> {
    let Some(limit) = limit.filter(|&limit| report.ram_bytes > limit) else {
        return Ok(());
    };
    let peak = report.peak_step.map(|step| &report.steps[step]);
    Err(Error::OverRamLimit {
        needed: report.ram_bytes,
        limit,
        step: report.peak_step.unwrap_or(0),
        name: peak.map_or("the inputs".to_owned(), |step| step.name.clone()),
        live: peak.map_or(report.arena_bytes, |step| step.live_bytes),
    })
}
