//! The two ends of a function: its inputs and state, and its outputs and next state.

use super::lowering::{Binding, Lowering};
use crate::fuse::Fused;
use crate::schedule::{Home, Schedule};
use crate::{Interface, Result, SharedConstants};
use tensorplan_core::ErrorKind;
use tensorplan_core::kernel::Target;
use tensorplan_core::tensor::{Layout, LayoutBuf};
use tensorplan_graph::Function;

/// Lowers `function`, with `fused` in place of its own graph.
pub fn lower(
    function: &Function,
    layouts: &[Layout<'_>],
    fused: &Fused<'_>,
    target: &dyn Target,
    interface: Interface,
    shared: &SharedConstants,
) -> Result<Schedule> {
    let mut lowering = Lowering {
        target,
        shared,
        schedule: Schedule::new(),
        is_host: interface == Interface::Host,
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
        let input = lowering.allocate(&port.tensor_type, home(index), "the caller writes it")?;
        arguments.push(match layouts.get(index) {
            Some(&layout) => lowering.restride(input, layout)?,
            None => input,
        });
    }
    lowering.schedule.inputs = arguments.iter().map(Binding::slot).collect();
    lowering.name = "state".to_owned();
    for (initial, &value) in function
        .states
        .iter()
        .zip(&fused.graph.inputs[function.inputs.len()..])
    {
        let region = &mut lowering.schedule.initial_state;
        let offset = region.len().next_multiple_of(target.alignment());
        region.resize(offset, 0);
        region.extend(initial.bytes());
        arguments.push(lowering.allocate(
            &fused.graph[value],
            Home::State(offset),
            "it outlives the run",
        )?);
    }

    let results = lowering.graph(fused, &arguments)?;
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
    /// An input as it lies in the memory that `layout` reaches.
    fn restride(&mut self, input: Binding, layout: Layout<'_>) -> Result<Binding> {
        let dense = input.layout();
        ErrorKind::InvalidLayout("a layout is not that of its input")
            .unless((layout.dtype(), layout.shape()) == (dense.dtype(), dense.shape()))?;
        self.schedule.buffers[input.buffer.0].bytes = layout.byte_reach().len();
        Ok(input.with_layout(LayoutBuf::strided(
            layout.dtype(),
            layout.shape(),
            layout.strides(),
            layout.offset_in_reach(),
        )?))
    }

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
