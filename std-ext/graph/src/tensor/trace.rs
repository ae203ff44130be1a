//! From tensors' records to a flat graph.

use super::Tensor;
use super::record::{Record, Source};
use crate::ir::{Graph, Node, Op};
use crate::{Dim, Error, Result};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The records that some tensors are made of, as they were when they were looked at.
pub(super) struct History {
    /// In program order.
    pub records: Vec<(Arc<Record>, Source)>,
    /// The tensors at which the walk stopped, in the order in which it met them.
    pub boundary: Vec<Tensor>,
}

impl History {
    pub fn of(results: &[Tensor], is_boundary: impl Fn(&Record, &Source) -> bool) -> Self {
        let (mut seen, mut bounds) = (HashSet::new(), HashSet::new());
        let mut history = Self {
            records: Vec::new(),
            boundary: Vec::new(),
        };
        let mut pending = results.to_vec();
        while let Some(tensor) = pending.pop() {
            if seen.contains(&tensor.record.serial) || bounds.contains(&tensor.identity()) {
                continue;
            }
            let source = tensor.record.source().clone();
            if is_boundary(&tensor.record, &source) {
                bounds.insert(tensor.identity());
                history.boundary.push(tensor);
                continue;
            }
            if let Source::Op { inputs, .. } = &source {
                pending.extend(inputs.iter().cloned());
            }
            seen.insert(tensor.record.serial);
            history.records.push((tensor.record, source));
        }
        history
            .records
            .sort_unstable_by_key(|(record, _)| record.serial);
        history
    }

    /// The graph from `inputs`, which must include the boundary, to `results`.
    pub fn graph(&self, inputs: &[Tensor], results: &[Tensor]) -> Result<Graph<Dim>> {
        let mut graph = Graph::empty();
        let mut values = HashMap::new();
        for input in inputs {
            let value = graph.add_value(input.tensor_type().clone());
            graph.inputs.push(value);
            values.insert(input.identity(), value);
        }
        for (record, source) in &self.records {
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
            let node = |op, inputs, outputs| Node {
                op,
                inputs,
                outputs,
                name: record.name.get().cloned(),
                must_fuse: record.must_fuse.load(Relaxed),
            };
            match source {
                Source::Placeholder => return Err(Error::ForeignInput),
                Source::Op { op, inputs, .. } => graph.nodes.push(node(
                    op.clone(),
                    inputs
                        .iter()
                        .map(|input| values[&input.identity()])
                        .collect(),
                    outputs,
                )),
                Source::Data(arrays) => {
                    graph
                        .nodes
                        .extend(arrays.iter().zip(outputs).map(|(array, output)| {
                            node(Op::Constant(array.clone()), vec![], vec![output])
                        }))
                }
            }
        }
        graph.outputs = results
            .iter()
            .map(|result| values[&result.identity()])
            .collect();
        Ok(graph)
    }
}

/// The graph from `parameters` to `results`. Any data that it reads becomes constant.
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
    let own: HashSet<u64> = parameters
        .iter()
        .map(|tensor| tensor.record.serial)
        .collect();
    let history = History::of(results, |record, _| {
        record.serial < first_serial || own.contains(&record.serial)
    });
    let captures: Vec<_> = history
        .boundary
        .iter()
        .filter(|tensor| !own.contains(&tensor.record.serial))
        .cloned()
        .collect();
    Ok((
        history.graph(&[parameters, &captures].concat(), results)?,
        captures,
    ))
}

/// Marks the records from `first_serial` on that lead to `result`. The last one that
/// computes anything is the result itself, whatever views follow it.
pub(super) fn mark_must_fuse(result: &Tensor, first_serial: u64) {
    let history = History::of(std::slice::from_ref(result), |record, _| {
        record.serial < first_serial
    });
    let computed = history.records.iter().rev().filter(
        |(_, source)| matches!(source, Source::Op { op, .. } if !matches!(op, Op::View(_))),
    );
    computed
        .skip(1)
        .for_each(|(record, _)| record.must_fuse.store(true, Relaxed));
}
