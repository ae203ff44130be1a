//! Holds the result of fusion to the guarantees.
//!
//! It asks only which kernel each node ended up in, and works out the rest from the graph,
//! so it shares no reasoning with the pass.

use super::grouping::MAX_INPUTS;
use super::paths::PathId;
use super::units::{Fused, Group, Stage, Unit};
use crate::{Error, Result};

use tensorplan_graph::ir::{Graph, Op, View};

/// How a value is read, looking through views.
#[derive(Clone, Copy)]
enum Reading {
    Never,
    /// By one operand of one node, through these kinds of view.
    Once {
        reader: usize,
        reshapes: bool,
        other_views: bool,
    },
    Otherwise,
}

fn readings(graph: &Graph) -> Vec<Reading> {
    let mut readings = vec![Reading::Never; graph.types.len()];
    graph
        .outputs
        .iter()
        .for_each(|output| readings[output.0] = Reading::Otherwise);
    for (reader, node) in graph.nodes.iter().enumerate().rev() {
        let reading = match (
            &node.op,
            node.outputs.first().map(|output| readings[output.0]),
        ) {
            (
                Op::View(view),
                Some(Reading::Once {
                    reader,
                    reshapes,
                    other_views,
                }),
            ) => {
                let moving =
                    |value| Vec::from_iter(graph[value].shape.iter().filter(|&&size| size != 1));
                let regroups =
                    *view == View::Reshape && moving(node.inputs[0]) != moving(node.outputs[0]);
                Reading::Once {
                    reader,
                    reshapes: reshapes || regroups,
                    other_views: other_views || *view != View::Reshape,
                }
            }
            (Op::View(_), _) => Reading::Otherwise,
            _ => Reading::Once {
                reader,
                reshapes: false,
                other_views: false,
            },
        };
        for input in &node.inputs {
            readings[input.0] = if matches!(readings[input.0], Reading::Never) {
                reading
            } else {
                Reading::Otherwise
            };
        }
    }
    readings
}

/// Fails with `FusionFailed` if a stored value is one that must not be. Only the marks that
/// the user made count if fusion was not enabled.
pub fn check(fused: &Fused<'_>, is_enabled: bool) -> Result<()> {
    let (graph, readings) = (fused.graph, readings(fused.graph));
    let mut groups: Vec<Option<&Group>> = vec![None; graph.nodes.len()];
    for unit in &fused.units {
        match unit {
            Unit::Group(group) => group.nodes().for_each(|node| groups[node] = Some(group)),
            Unit::Control(_, bodies) => {
                bodies.iter().try_for_each(|body| check(body, is_enabled))?
            }
            Unit::Node(_) => {}
        }
    }
    let [mut varies, mut is_result] = [(); 2].map(|()| vec![false; graph.types.len()]);
    graph.inputs.iter().for_each(|input| varies[input.0] = true);
    for (index, node) in graph.nodes.iter().enumerate() {
        let is_constant = node.inputs.iter().all(|input| !varies[input.0]);
        node.outputs
            .iter()
            .for_each(|output| varies[output.0] = !is_constant);
        let follows_kernel = !matches!(node.op, Op::Map(_) | Op::View(_)) && !is_constant
            || node.inputs.iter().any(|input| is_result[input.0]);
        node.outputs
            .iter()
            .for_each(|output| is_result[output.0] = follows_kernel);
        let is_free = is_constant || matches!(node.op, Op::View(_));
        let own = groups[index];
        if is_free || own.is_some_and(|group| group.root != index) {
            continue;
        }
        let failure = |pattern: &str| {
            Err(Error::FusionFailed {
                pattern: pattern.to_owned(),
                node: node.label(index),
                reason: own.map_or("its kernel takes no maps", |group| group.reason),
            })
        };
        if node.must_fuse {
            return failure("a region marked as fused");
        }
        let (
            Some(own),
            Reading::Once {
                reader,
                reshapes: false,
                other_views,
            },
        ) = (own, readings[node.outputs[0].0])
        else {
            continue;
        };
        let Some(next) = groups[reader]
            .filter(|next| is_enabled && operand_bound(graph, [own, next]) <= MAX_INPUTS)
        else {
            continue;
        };
        // A map of another kernel's small result is not repeated for each element that it is broadcast to.
        if follows_kernel
            && graph[graph.nodes[reader].inputs[0]].elements() > graph[node.outputs[0]].elements()
        {
            continue;
        }
        match (&graph.nodes[reader].op, own.anchor.is_some()) {
            (Op::Map(_), false) => return failure("maps of maps"),
            (Op::Reduce { .. } | Op::Scan { .. } | Op::Normalize { .. }, false) => {
                return failure("a reduction of a map");
            }
            (Op::Map(_), true)
                if next.anchor.is_none() && !other_views && is_in_place(next, reader) =>
            {
                return failure("a map of a reduction's or product's result");
            }
            _ => {}
        }
    }
    Ok(())
}

/// No fewer than the operands and live values that one kernel for both groups would have.
/// Each operand of a node beyond its first can add one.
fn operand_bound(graph: &Graph, groups: [&Group; 2]) -> usize {
    3 + groups
        .iter()
        .flat_map(|group| group.nodes())
        .map(|node| graph.nodes[node].inputs.len() - 1)
        .sum::<usize>()
}

/// Whether no view stands between a map and the output of its group.
fn is_in_place(group: &Group, map: usize) -> bool {
    group.members[Stage::After as usize]
        .iter()
        .any(|member| member.node == map && member.result.path == PathId::direct(Stage::After))
}
