//! Chains of views, from a value down to the kernel that reads it.

use super::Stage;
use super::traits::only_splits;
use std::collections::HashMap;
use tensorplan_graph::ir::{Graph, Op, View};

/// Chains that do the same have the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PathId(usize);

impl PathId {
    /// No views.
    pub fn direct(stage: Stage) -> Self {
        Self(stage as usize)
    }
}

struct Link {
    /// The view that is applied first, and the rest of the chain.
    step: Option<(usize, PathId)>,
    stage: Stage,
    only_reshapes: bool,
    /// Whether any layout can be taken back through the views.
    is_reversible: bool,
}

pub struct Paths {
    links: Vec<Link>,
    ids: HashMap<(PathId, View, [Vec<usize>; 2]), PathId>,
}

impl Paths {
    pub fn new() -> Self {
        Self {
            links: [Stage::Before, Stage::After]
                .map(|stage| Link {
                    step: None,
                    stage,
                    only_reshapes: true,
                    is_reversible: true,
                })
                .into(),
            ids: HashMap::new(),
        }
    }

    /// The view at node `index`, followed by `rest`.
    pub fn prepend(&mut self, graph: &Graph, index: usize, view: &View, rest: PathId) -> PathId {
        let node = &graph.nodes[index];
        let key = (
            rest,
            view.clone(),
            [node.inputs[0], node.outputs[0]].map(|value| graph[value].shape.clone()),
        );
        *self.ids.entry(key).or_insert_with(|| {
            let Link {
                stage,
                only_reshapes,
                is_reversible,
                ..
            } = self.links[rest.0];
            self.links.push(Link {
                step: Some((index, rest)),
                stage,
                only_reshapes: only_reshapes && *view == View::Reshape,
                is_reversible: is_reversible
                    && match view {
                        View::Reshape => {
                            only_splits(&graph[node.outputs[0]].shape, &graph[node.inputs[0]].shape)
                        }
                        _ => matches!(view, View::Permute(_)),
                    },
            });
            PathId(self.links.len() - 1)
        })
    }

    pub fn stage(&self, path: PathId) -> Stage {
        self.links[path.0].stage
    }

    pub fn only_reshapes(&self, path: PathId) -> bool {
        self.links[path.0].only_reshapes
    }

    pub fn is_reversible(&self, path: PathId) -> bool {
        self.links[path.0].is_reversible
    }

    /// Each view in turn, with the shape that it leads to.
    pub fn views<'a>(
        &'a self,
        graph: &'a Graph,
        path: PathId,
    ) -> impl Iterator<Item = (&'a View, &'a [usize])> {
        let steps = std::iter::successors(self.links[path.0].step, |&(_, rest)| {
            self.links[rest.0].step
        });
        steps.filter_map(|(index, _)| match &graph.nodes[index].op {
            Op::View(view) => Some((view, &graph[graph.nodes[index].outputs[0]].shape[..])),
            _ => None,
        })
    }
}
