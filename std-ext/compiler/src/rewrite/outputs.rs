//! Gives each output that is a strided view a map of its own.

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
