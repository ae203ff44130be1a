//! From tensors' records to a flat graph.

use super::Tensor;
use super::record::Record;
use crate::ir::{Graph, Node};
use crate::{Dim, Error, Result};
use std::collections::{HashMap, HashSet};

/// The graph from `parameters` to `results`.
pub(crate) fn closed(parameters: &[Tensor], results: &[Tensor]) -> Result<Graph<Dim>> {
    Ok(capturing(parameters, results, 0)?.0)
}

/// The graph from `parameters` to `results`, made of the records from `first_serial`
/// on. Older tensors that it reads become further inputs, and are returned with it.
pub(super) fn capturing(
    parameters: &[Tensor],
    results: &[Tensor],
    first_serial: u64,
) -> Result<(Graph<Dim>, Vec<Tensor>)> {
    let mut seen: HashSet<u64> = parameters
        .iter()
        .map(|tensor| tensor.record.serial)
        .collect();
    let mut captured = HashSet::new();
    let (mut records, mut captures) = (Vec::<&Record>::new(), Vec::new());
    let mut pending: Vec<&Tensor> = results.iter().collect();
    while let Some(tensor) = pending.pop() {
        if tensor.record.serial < first_serial {
            if captured.insert(tensor.identity()) {
                captures.push(tensor.clone());
            }
        } else if seen.insert(tensor.record.serial) {
            records.push(&tensor.record);
            pending.extend(&tensor.record.inputs);
        }
    }
    records.sort_unstable_by_key(|record| record.serial);

    let mut graph = Graph {
        types: vec![],
        inputs: vec![],
        nodes: vec![],
        outputs: vec![],
    };
    let mut values = HashMap::new();
    for input in parameters.iter().chain(&captures) {
        let value = graph.add_value(input.tensor_type().clone());
        graph.inputs.push(value);
        values.insert(input.identity(), value);
    }
    for record in records {
        let op = record.op.clone().ok_or(Error::ForeignInput)?;
        let inputs = record
            .inputs
            .iter()
            .map(|input| values[&input.identity()])
            .collect();
        let outputs: Vec<_> = record
            .types
            .iter()
            .map(|output| graph.add_value(output.clone()))
            .collect();
        values.extend(
            outputs
                .iter()
                .enumerate()
                .map(|(index, &value)| ((record.serial, index), value)),
        );
        graph.nodes.push(Node {
            op,
            inputs,
            outputs,
            name: record.name.get().cloned(),
        });
    }
    graph.outputs = results
        .iter()
        .map(|result| values[&result.identity()])
        .collect();
    Ok((graph, captures))
}
