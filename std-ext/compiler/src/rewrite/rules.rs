//! The list of rules, and the pass that applies them.

use super::matcher::Matcher;
use super::precision::{Precision, narrow_factors};
use super::{activations, attention, batch_norm, depthwise, norms, residual, simplify, softmax};
use crate::uses::Uses;
use tensorplan_graph::ir::{Graph, Node};

type Rule = fn(&mut Matcher<'_>, &Node) -> Option<Vec<Node>>;

/// Each round sees what the earlier ones have made.
const ROUNDS: [&[Rule]; 2] = [
    &[
        softmax::softmax,
        softmax::log_softmax,
        norms::norm,
        norms::distributed_layer_norm,
        residual::residual_add,
        activations::gelu,
        batch_norm::fold,
    ],
    &[attention::attention],
];

/// The graph with operations that were written out as parts put together again.
pub fn recognize(graph: Graph) -> Graph {
    ROUNDS.into_iter().fold(graph, |graph, rules| {
        apply(graph, &|matcher, node| {
            rules.iter().find_map(|rule| rule(matcher, node))
        })
    })
}

/// The graph with products for small powers.
pub fn reduce_powers(graph: Graph) -> Graph {
    apply(graph, &activations::small_power)
}

/// The graph in the form that is quickest where floats are cheap.
pub fn for_hosts(graph: Graph) -> Graph {
    apply(
        apply(graph, &depthwise::one_filter_each),
        &depthwise::in_floats,
    )
}

/// The graph with its products in this precision.
pub fn narrow(graph: Graph, precision: Precision) -> Graph {
    match precision.narrow() {
        Some(narrow) => apply(graph, &|matcher, node| {
            narrow_factors(matcher, node, narrow)
        }),
        None => graph,
    }
}

fn apply(mut graph: Graph, rule: &impl Fn(&mut Matcher<'_>, &Node) -> Option<Vec<Node>>) -> Graph {
    let mut matcher = Matcher::new(&graph, Uses::new(&graph));
    let replacements: Vec<_> = graph
        .nodes
        .iter()
        .map(|node| rule(&mut matcher, node))
        .collect();
    let (added, has_changed) = (
        matcher.into_added_types(),
        replacements.iter().any(Option::is_some),
    );
    if !has_changed && graph.nodes.iter().all(|node| node.op.graphs().is_none()) {
        return graph;
    }
    graph.types.extend(added);
    for (node, replacement) in std::mem::take(&mut graph.nodes)
        .into_iter()
        .zip(replacements)
    {
        match replacement {
            Some(nodes) => graph.nodes.extend(nodes),
            None => graph.nodes.push(Node {
                op: node.op.map_graphs(|inner| apply(inner, rule)),
                ..node
            }),
        }
    }
    if has_changed { simplify(graph) } else { graph }
}
