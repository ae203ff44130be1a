//! A graph, divided into kernels.

use super::paths::{PathId, Paths};
use tensorplan_graph::ir::{Graph, ValueId};

pub struct Fused<'a> {
    pub graph: &'a Graph,
    /// In the order in which they run.
    pub units: Vec<Unit<'a>>,
    pub paths: Paths,
}

pub enum Unit<'a> {
    /// A node that fuses with nothing.
    Node(usize),
    /// A branch or a loop, with its two graphs.
    Control(usize, Box<[Fused<'a>; 2]>),
    Group(Group),
}

/// One kernel: maps, around at most one *anchor* such as a reduction or a product.
pub struct Group {
    /// The node whose output is stored.
    pub root: usize,
    /// Why it is.
    pub reason: &'static str,
    pub anchor: Option<usize>,
    /// The maps that feed the anchor, and those that follow it, in program order.
    pub members: [Vec<Member>; 2],
    /// What the anchor's own work is given, if it has maps before it.
    pub feed: Option<Term>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Before,
    After,
}

/// A value, as one stage of a group sees it through some views.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    pub value: ValueId,
    pub path: PathId,
}

/// A map inside a group.
pub struct Member {
    pub node: usize,
    pub result: Term,
    pub operands: Vec<Term>,
}

impl Group {
    /// The indices of its nodes, in the order in which they apply.
    pub fn nodes(&self) -> impl Iterator<Item = usize> {
        let [before, after] = self
            .members
            .each_ref()
            .map(|members| members.iter().map(|member| member.node));
        before.chain(self.anchor).chain(after)
    }
}
