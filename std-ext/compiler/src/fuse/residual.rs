//! Moves an int8 add into the convolution that feeds it.

use super::uses::Uses;
use tensorplan_core::descriptor::{Descriptor, QuantizedConv};
use tensorplan_graph::ir::{Graph, Node, Op, ValueId, View};

/// The graph with each add merged into a convolution that only it reads.
pub fn residual_adds(graph: &Graph) -> Graph {
    let uses = Uses::new(graph);
    let mut fused = Graph {
        nodes: Vec::new(),
        types: graph.types.clone(),
        inputs: graph.inputs.clone(),
        outputs: graph.outputs.clone(),
    };
    let mut replacements: Vec<Vec<Node>> = Vec::with_capacity(graph.nodes.len());
    for node in &graph.nodes {
        let feeds = node
            .inputs
            .iter()
            .enumerate()
            .filter_map(|(side, &input)| Some((feed(graph, &uses, input)?, side)));
        // The later convolution has less far to move, so its input lives least longer.
        let (Op::Quantized(Descriptor::QuantizedAdd(add)), Some((path, side))) =
            (&node.op, feeds.max())
        else {
            replacements.push(vec![Node {
                op: node.op.map_graphs(residual_adds),
                ..node.clone()
            }]);
            continue;
        };
        path.iter()
            .for_each(|&absorbed| replacements[absorbed].clear());
        let conv_node = &graph.nodes[path[0]];
        let Op::Quantized(Descriptor::QuantizedConv(conv)) = conv_node.op else {
            continue;
        };
        let conv = QuantizedConv {
            residual: Some(if side == 0 { *add } else { add.swapped() }),
            ..conv
        };
        let [residual, sum] =
            [(); 2].map(|()| fused.add_value(graph[conv_node.outputs[0]].clone()));
        let reshape = |from, to| Node {
            op: Op::View(View::Reshape),
            inputs: vec![from],
            outputs: vec![to],
            name: node.name.clone(),
        };
        replacements.push(vec![
            reshape(node.inputs[1 - side], residual),
            Node {
                op: Op::Quantized(Descriptor::QuantizedConv(conv)),
                inputs: [&conv_node.inputs[..], &[residual]].concat(),
                outputs: vec![sum],
                name: conv_node.name.clone(),
            },
            reshape(sum, node.outputs[0]),
        ]);
    }
    fused.nodes = replacements.concat();
    fused
}

/// The nodes from a convolution, through any reshapes, to `value`, if nothing else reads them.
fn feed(graph: &Graph, uses: &Uses, mut value: ValueId) -> Option<Vec<usize>> {
    let mut path = Vec::new();
    loop {
        let producer = uses.private_producer(value)?;
        path.insert(0, producer);
        match &graph.nodes[producer].op {
            Op::View(View::Reshape) if path.len() < 4 => value = graph.nodes[producer].inputs[0],
            Op::Quantized(Descriptor::QuantizedConv(conv)) if conv.residual.is_none() => {
                return Some(path);
            }
            _ => return None,
        }
    }
}
