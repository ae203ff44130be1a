//! Merges nodes that are the same, and drops those that nothing needs.

use std::collections::HashMap;
use tensorplan_graph::ir::{Graph, Node, Op, ValueId};

pub fn simplify(graph: Graph) -> Graph {
    prune(merge(graph))
}

/// Scalar constants all take one form first, so that equal ones merge and rules see them.
fn merge(mut graph: Graph) -> Graph {
    let mut names: Vec<ValueId> = (0..graph.types.len()).map(ValueId).collect();
    let mut known = HashMap::new();
    for mut node in std::mem::take(&mut graph.nodes) {
        node.inputs
            .iter_mut()
            .for_each(|input| *input = names[input.0]);
        let dtype = node.outputs.first().map(|&output| graph[output].dtype);
        node.op = match (node.op, dtype) {
            (Op::Constant(array), _) if array.scalars().len() == 1 => array
                .scalars()
                .next()
                .map_or(Op::Constant(array.clone()), Op::Fill),
            (Op::Size(size), Some(dtype)) => {
                Op::Fill(tensorplan_core::Scalar::from(size as u64).cast(dtype))
            }
            (op, _) => op.map_graphs(simplify),
        };
        // Weights often start alike, and comparing them in full would cost more than it saves.
        if let ([output], false) = (&node.outputs[..], matches!(node.op, Op::Constant(_))) {
            let key = (
                node.op.clone(),
                node.inputs.clone(),
                graph[*output].clone(),
                node.must_fuse,
            );
            names[output.0] = *known.entry(key).or_insert(*output);
        }
        graph.nodes.push(node);
    }
    graph
        .outputs
        .iter_mut()
        .for_each(|output| *output = names[output.0]);
    graph
}

fn prune(mut graph: Graph) -> Graph {
    let mut is_needed = vec![false; graph.types.len()];
    graph
        .outputs
        .iter()
        .for_each(|output| is_needed[output.0] = true);
    let keep = |node: &Node| {
        let keeps = node.outputs.iter().any(|output| is_needed[output.0]);
        node.inputs
            .iter()
            .for_each(|input| is_needed[input.0] |= keeps);
        keeps
    };
    graph.nodes = graph.nodes.into_iter().rev().filter(keep).collect();
    graph.nodes.reverse();
    graph
}
