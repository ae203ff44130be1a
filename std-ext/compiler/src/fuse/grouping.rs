//! Grows each kernel backwards from the value that it stores.
//!
//! Nodes are visited last to first, so all of a value's readers are known when its turn
//! comes. A map joins its readers' kernel if they are all in one, and see it the same way.
//! Views cost nothing: they are handed on to the stored tensors at the kernel's edge.

use super::paths::{PathId, Paths};
use super::traits::{Traits, is_anchor, only_splits, takes_maps, traits};
use super::units::{Fused, Group, Member, Stage, Term, Unit};
use crate::uses::Uses;
use std::collections::HashSet;
use tensorplan_core::descriptor::MAX_OPERANDS;
use tensorplan_graph::ir::{Graph, Node, Op, ValueId, View};

/// The most tensors that a kernel reads, and the most values that are live inside it.
pub const MAX_INPUTS: usize = MAX_OPERANDS - 1;

/// What the readers so far need of a value.
#[derive(Clone, Copy, PartialEq)]
enum Demand {
    None,
    Within { group: usize, path: PathId },
    Stored(&'static str),
}

/// A group that is still growing.
struct Growing {
    group: Group,
    /// What it reads but does not yet compute. That is also what is live at this point.
    frontier: HashSet<Term>,
    /// The anchor's operands that are not in the frontier.
    own_inputs: usize,
}

struct Grouper<'a> {
    graph: &'a Graph,
    is_enabled: bool,
    uses: Uses,
    traits: Vec<Traits>,
    demands: Vec<Demand>,
    paths: Paths,
    groups: Vec<Growing>,
}

/// Divides `graph` into kernels. If fusion is not enabled, each node gets its own.
pub fn fuse(graph: &Graph, is_enabled: bool) -> Fused<'_> {
    let uses = Uses::new(graph);
    let demands = vec![Demand::None; graph.types.len()];
    let mut grouper = Grouper {
        graph,
        is_enabled,
        traits: traits(graph, &uses),
        uses,
        demands,
        paths: Paths::new(),
        groups: Vec::new(),
    };
    graph
        .outputs
        .iter()
        .for_each(|&output| grouper.store(output, "it is an output"));
    let mut units = Vec::new();
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        if matches!(node.op, Op::Map(_)) {
            grouper.place_map(index, node);
        } else if is_anchor(&node.op) {
            grouper.place_anchor(index, node);
        } else if !matches!(node.op, Op::View(_))
            || grouper.demands[node.outputs[0].0] != Demand::None
        {
            node.inputs
                .iter()
                .for_each(|&input| grouper.store(input, "a kernel without maps reads it"));
            let bodies = node
                .op
                .graphs()
                .map(|bodies| Box::new(bodies.map(|body| fuse(body, is_enabled))));
            units.push((
                index,
                bodies.map_or(Unit::Node(index), |bodies| Unit::Control(index, bodies)),
            ));
        }
    }
    for Growing { mut group, .. } in grouper.groups {
        group
            .members
            .iter_mut()
            .for_each(|members| members.reverse());
        units.push((group.root, Unit::Group(group)));
    }
    units.sort_by_key(|&(index, _)| index);
    Fused {
        graph,
        units: units.into_iter().map(|(_, unit)| unit).collect(),
        paths: grouper.paths,
    }
}

impl Grouper<'_> {
    fn store(&mut self, value: ValueId, reason: &'static str) {
        if !matches!(self.demands[value.0], Demand::Stored(_)) {
            self.demands[value.0] = Demand::Stored(reason);
        }
    }

    /// What lies behind the views that lead to `value`, and why it cannot be fused, if so.
    fn resolve(&mut self, mut term: Term) -> (Term, Option<&'static str>) {
        let mut obstacle = Some("fusion is off").filter(|_| !self.is_enabled);
        while let Some((
            index,
            Node {
                op: Op::View(view),
                inputs,
                ..
            },
        )) = self
            .uses
            .producer(term.value)
            .map(|index| (index, &self.graph.nodes[index]))
        {
            let (source, traits) = (inputs[0], self.traits[inputs[0].0]);
            obstacle = obstacle.or(match view {
                View::Reshape
                    if traits.is_strided
                        && !only_splits(
                            &self.graph[source].shape,
                            &self.graph[term.value].shape,
                        ) =>
                {
                    Some("no strides express the reshape after it")
                }
                View::Broadcast if traits.follows_anchor => {
                    Some("it finishes one kernel's result, and is broadcast into the next")
                }
                _ => None,
            });
            term = Term {
                value: source,
                path: self.paths.prepend(self.graph, index, view, term.path),
            };
        }
        (term, obstacle)
    }

    /// Records that a group reads a resolved term.
    fn read(&mut self, group: usize, (term, obstacle): (Term, Option<&'static str>)) -> Term {
        let within = Demand::Within {
            group,
            path: term.path,
        };
        let stored = self.graph.nodes[self.groups[group].group.root].outputs[0];
        let folds_alone = self.traits[term.value.0].folds && !self.traits[stored.0].folds;
        match (
            obstacle.or(folds_alone.then_some("it is constant")),
            self.demands[term.value.0],
        ) {
            (Some(reason), _) => self.store(term.value, reason),
            (None, Demand::None) => self.demands[term.value.0] = within,
            (None, earlier) if earlier != within => {
                self.store(term.value, "several kernels or views read it")
            }
            _ => {}
        }
        if !self.traits[term.value.0].is_literal {
            self.groups[group].frontier.insert(term);
        }
        term
    }

    fn open(&mut self, root: usize, reason: &'static str) -> usize {
        let group = Group {
            root,
            reason,
            anchor: None,
            members: Default::default(),
            feed: None,
        };
        self.groups.push(Growing {
            group,
            frontier: HashSet::new(),
            own_inputs: 0,
        });
        self.groups.len() - 1
    }

    fn place_map(&mut self, index: usize, node: &Node) {
        let value = node.outputs[0];
        let operands = |grouper: &mut Self, path| {
            Vec::from_iter(
                node.inputs
                    .iter()
                    .map(|&value| grouper.resolve(Term { value, path })),
            )
        };
        let joined = match self.demands[value.0] {
            Demand::Within { group, path } => {
                let (
                    terms,
                    Growing {
                        frontier,
                        own_inputs,
                        ..
                    },
                ) = (operands(self, path), &self.groups[group]);
                let added: HashSet<_> = terms
                    .iter()
                    .map(|(term, _)| term)
                    .filter(|term| {
                        !self.traits[term.value.0].is_literal && !frontier.contains(term)
                    })
                    .collect();
                let fits = frontier.len() - 1 + added.len() + own_inputs <= MAX_INPUTS;
                if fits {
                    Ok((group, path, terms))
                } else {
                    Err("the next kernel has no room for more operands")
                }
            }
            Demand::Stored(reason) => Err(reason),
            Demand::None => return,
        };
        let direct = PathId::direct(Stage::After);
        let (group, path, terms) = joined
            .unwrap_or_else(|reason| (self.open(index, reason), direct, operands(self, direct)));
        let result = Term { value, path };
        self.groups[group].frontier.remove(&result);
        let operands = terms
            .into_iter()
            .map(|term| self.read(group, term))
            .collect();
        self.groups[group].group.members[self.paths.stage(path) as usize].push(Member {
            node: index,
            result,
            operands,
        });
    }

    fn place_anchor(&mut self, index: usize, node: &Node) {
        let value = node.outputs[0];
        let joined = match self.demands[value.0] {
            Demand::Within { group, path } => self.admit(group, node, path).map(|()| {
                self.groups[group].frontier.remove(&Term { value, path });
                group
            }),
            Demand::Stored(reason) => Err(reason),
            Demand::None => return,
        };
        let group = joined.unwrap_or_else(|reason| self.open(index, reason));
        self.groups[group].group.anchor = Some(index);
        if takes_maps(&node.op) {
            let (feed, obstacle) = self.resolve(Term {
                value: node.inputs[0],
                path: PathId::direct(Stage::Before),
            });
            // A product's result is stored either way, and its epilogue costs less than a pass here.
            let obstacle = obstacle.or(self.traits[feed.value.0]
                .follows_product
                .then_some("the next kernel has a reduction of its own"));
            self.groups[group].group.feed = Some(self.read(group, (feed, obstacle)));
            // The feed may be all literals, and then takes one operand for its shape.
            self.groups[group].own_inputs = 1;
        } else {
            self.groups[group].own_inputs = node.inputs.len();
            node.inputs
                .iter()
                .for_each(|&input| self.store(input, "a product or a window reads it many times"));
        }
    }

    /// Whether a group of maps can be the epilogue of `node`.
    fn admit(&self, group: usize, node: &Node, path: PathId) -> Result<(), &'static str> {
        let (
            Growing {
                group, frontier, ..
            },
            value,
        ) = (&self.groups[group], node.outputs[0]);
        let is_dense = |term: &Term| {
            self.paths.only_reshapes(term.path) || self.graph[term.value].elements() == 1
        };
        let shapes = [
            &self.graph[self.graph.nodes[group.root].outputs[0]].shape,
            &self.graph[value].shape,
        ];
        if group.anchor.is_some() {
            Err("the next kernel has a reduction or a product of its own")
        } else if !self.paths.only_reshapes(path) && !self.paths.is_reversible(path) {
            Err("it is read through a view")
        } else if self.paths.only_reshapes(path)
            && !only_splits(shapes[0], shapes[1])
            && !frontier.iter().all(is_dense)
        {
            Err("no strides express the reshape after it")
        } else if frontier.len() + node.inputs.len() > MAX_INPUTS {
            Err("the next kernel has no room for more operands")
        } else {
            Ok(())
        }
    }
}
