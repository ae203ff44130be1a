//! The list of rules, and the pass that applies them.

use super::matcher::Matcher;
use super::{attention, norms, residual, simplify, softmax};
use crate::uses::Uses;
use tensorplan_graph::ir::{Graph, Node};

type Rule = fn(&mut Matcher<'_>, &Node) -> Option<Vec<Node>>;

/// Each round sees what the earlier ones have made.
const ROUNDS: [&[Rule]; 2] = [
    &[
        softmax::softmax,
        softmax::log_softmax,
        norms::norm,
        residual::residual_add,
    ],
    &[attention::attention],
];

/// The graph with operations that were written out as parts put together again.
pub fn recognize(graph: Graph) -> Graph {
    ROUNDS.into_iter().fold(graph, apply)
}

fn apply(mut graph: Graph, rules: &[Rule]) -> Graph {
    let mut matcher = Matcher::new(&graph, Uses::new(&graph));
    let replacements: Vec<_> = graph
        .nodes
        .iter()
        .map(|node| rules.iter().find_map(|rule| rule(&mut matcher, node)))
        .collect();
    let (added, has_changed) = (
        matcher.into_added_types(),
        replacements.iter().any(Option::is_some),
    );
    graph.types.extend(added);
    for (node, replacement) in std::mem::take(&mut graph.nodes)
        .into_iter()
        .zip(replacements)
    {
        match replacement {
            Some(nodes) => graph.nodes.extend(nodes),
            None => graph.nodes.push(Node {
                op: node.op.map_graphs(|inner| apply(inner, rules)),
                ..node
            }),
        }
    }
    if has_changed { simplify(graph) } else { graph }
}
