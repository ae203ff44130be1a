//! Holds models to their expected outputs, on hosts and as one firmware.

use crate::cases::Expectation;
use crate::devices;

use tensorplan::graph::ir::{Graph, ValueId};
use tensorplan::{Array, Bindings, Device, Function, Interface, Options};

/// Panics with everything that is wrong, on any device, with fusion or without.
pub fn assert_on_hosts(expectations: impl IntoIterator<Item = Expectation>) {
    let (devices, fused) = (devices::all(), Options::new(Interface::Host));
    let plain = Options {
        fuse: false,
        reuse_buffers: false,
        ..fused
    };
    let setups = || {
        devices
            .iter()
            .map(|device| (device, fused))
            .chain([(&devices[2], plain)])
    };
    let failure = |expectation: Expectation| {
        setups().find_map(|(device, options)| {
            let failure = check(&expectation, device, options).err()?;
            Some(format!(
                "{} on {device}, fuse = {}: {failure}",
                expectation.name, options.fuse
            ))
        })
    };
    let failures = Vec::from_iter(expectations.into_iter().filter_map(failure));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Makes every call twice over, with a reset in between, and so on a dirty arena too.
fn check(
    expectation: &Expectation,
    device: &Device,
    options: Options,
) -> Result<(), Box<dyn std::error::Error>> {
    let program = expectation.program.as_ref().map_err(ToString::to_string)?;
    let mut session = program.compile_with(device, options)?.session()?;
    for _ in 0..2 {
        for call in &expectation.calls {
            let inputs = Vec::from_iter(&call.inputs);
            let mut outputs = session.allocate_outputs(&inputs)?;
            outputs
                .iter_mut()
                .for_each(|output| output.bytes_mut().fill(0xFF));
            session.run_into(&inputs, &mut outputs)?;
            expectation.compare(call, &outputs)?;
        }
        session.reset();
    }
    Ok(())
}

/// Panics unless `run` gives the first call's outputs of all these programs, given them as one.
pub fn assert_side_by_side(
    expectations: &[Expectation],
    run: impl FnOnce(&Function, &[&Array]) -> Vec<Array>,
) {
    let inputs = expectations
        .iter()
        .flat_map(|expectation| &expectation.calls[0].inputs);
    let mut outputs = run(&side_by_side(expectations), &Vec::from_iter(inputs)).into_iter();
    let failure = |expectation: &Expectation| {
        let own = Vec::from_iter(outputs.by_ref().take(expectation.calls[0].outputs.len()));
        Some(format!(
            "{}: {}",
            expectation.name,
            expectation.compare(&expectation.calls[0], &own).err()?
        ))
    };
    let failures = Vec::from_iter(expectations.iter().filter_map(failure));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// One function with the inputs, the outputs and the state of them all.
fn side_by_side(expectations: &[Expectation]) -> Function {
    let (mut all, mut states) = (Function::from(Graph::default()), [Vec::new(), Vec::new()]);
    for expectation in expectations {
        let program = expectation.program.as_ref().unwrap();
        let types = Vec::from_iter(expectation.calls[0].inputs.iter().map(Array::tensor_type));
        let bindings = program.bind(&types, Bindings::new()).unwrap();
        let Function {
            inputs,
            outputs,
            states: initial,
            mut graph,
            ..
        } = program.function().specialize(&bindings).unwrap();
        let edges = graph
            .nodes
            .iter_mut()
            .flat_map(|node| node.inputs.iter_mut().chain(&mut node.outputs));
        for ValueId(value) in edges.chain(&mut graph.inputs).chain(&mut graph.outputs) {
            *value += all.graph.types.len();
        }
        states[0].extend(graph.inputs.split_off(inputs.len()));
        states[1].extend(graph.outputs.split_off(outputs.len()));
        all.inputs.extend(inputs);
        all.outputs.extend(outputs);
        all.states.extend(initial);
        all.graph.types.extend(graph.types);
        all.graph.nodes.extend(graph.nodes);
        all.graph.inputs.extend(graph.inputs);
        all.graph.outputs.extend(graph.outputs);
    }
    all.graph.inputs.extend(&states[0]);
    all.graph.outputs.extend(&states[1]);
    all
}
