//! The two ends of a function: its inputs and state, and its outputs and next state.

use super::lowering::{Binding, Lowering};
use crate::schedule::{Home, Schedule};
use crate::{Interface, Result};
use tensorplan_core::kernel::Target;
use tensorplan_graph::Function;
use tensorplan_graph::ir::Graph;

/// Lowers `function`, with `graph` in place of its own.
pub fn lower(
    function: &Function,
    graph: &Graph,
    target: &dyn Target,
    interface: Interface,
) -> Result<Schedule> {
    let mut lowering = Lowering {
        target,
        schedule: Schedule::default(),
        depth: 0,
        name: String::new(),
    };
    let home = |index| {
        if interface == Interface::Host {
            Home::External(index)
        } else {
            Home::Arena
        }
    };

    let mut arguments = Vec::new();
    for (index, port) in function.inputs.iter().enumerate() {
        lowering.name = format!("input {:?}", port.name);
        arguments.push(lowering.allocate(
            &port.tensor_type,
            home(index),
            "the caller writes it",
        )?);
    }
    lowering.schedule.inputs = arguments.iter().map(Binding::slot).collect();
    lowering.name = "state".to_owned();
    for (initial, &value) in function
        .states
        .iter()
        .zip(&graph.inputs[function.inputs.len()..])
    {
        let region = &mut lowering.schedule.initial_state;
        let offset = region.len().next_multiple_of(target.alignment());
        region.resize(offset, 0);
        region.extend(initial.bytes());
        arguments.push(lowering.allocate(
            &graph[value],
            Home::State(offset),
            "it outlives the run",
        )?);
    }

    let results = lowering.graph(graph, &arguments)?;
    let (outputs, next_states) = results.split_at(function.outputs.len());
    for (index, (port, output)) in function.outputs.iter().zip(outputs).enumerate() {
        lowering.name = format!("output {:?}", port.name);
        let output = lowering.deliver(output, home(function.inputs.len() + index))?;
        lowering.schedule.outputs.push(output.slot());
    }
    lowering.name = "state".to_owned();
    lowering.assign(next_states, &arguments[function.inputs.len()..])?;
    Ok(lowering.schedule)
}

impl Lowering<'_> {
    /// `value`, dense and in `home`. Its buffer moves there if it can; else it is copied.
    fn deliver(&mut self, value: &Binding, home: Home) -> Result<Binding> {
        if value.layout().is_dense() && self.schedule.is_whole_arena_buffer(&value.slot()) {
            self.schedule.buffers[value.buffer.0].home = home;
            return Ok(value.clone());
        }
        let output = self.allocate(&value.tensor_type(), home, "the caller reads it")?;
        self.copy(value, &output)?;
        Ok(output)
    }
}
