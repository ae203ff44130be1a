//! Gives each output that is a strided view a map of its own.

use crate::lower::SEARCHED_RANK;
use crate::uses::Uses;
use tensorplan_core::expression::ScalarOp;
use tensorplan_graph::ir::{Graph, Op, View};

/// Outputs are dense, so such a view takes a copy anyway. As a map, the copy takes in the
/// maps before the view.
pub fn materialize_outputs(mut graph: Graph) -> Graph {
    let uses = Uses::new(&graph);
    for position in 0..graph.outputs.len() {
        let output = graph.outputs[position];
        let behind = |&value: &_| {
            uses.node(&graph, value)
                .filter(|node| matches!(node.op, Op::View(_)))
                .map(|view| view.inputs[0])
        };
        let source = std::iter::successors(Some(output), behind)
            .last()
            .unwrap_or(output);
        let only_reorders = std::iter::successors(Some(output), behind)
            .filter_map(|value| uses.node(&graph, value))
            .all(|node| {
                matches!(
                    node.op,
                    Op::View(View::Reshape | View::Permute(_)) | Op::MatMul | Op::Attention { .. }
                )
            });
        // A product can write its result in another order by itself.
        if only_reorders
            && uses.private_producer(source).is_some()
            && graph[source].shape.len() <= SEARCHED_RANK
        {
            continue;
        }
        let mut views = std::iter::successors(Some(output), behind)
            .filter_map(|value| uses.node(&graph, value));
        if let Some(view) = views
            .find(|node| matches!(&node.op, Op::View(view) if *view != View::Reshape))
            .cloned()
        {
            graph.outputs[position] = graph.add_value(graph[output].clone());
            graph.nodes.push(view.beside(
                Op::Map(ScalarOp::Cast),
                vec![output],
                graph.outputs[position],
            ));
        }
    }
    graph
}
