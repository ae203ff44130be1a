//! Chooses the order in memory of each stored tensor's axes.
//!
//! Kernels take any strides, so a transpose costs nothing until a reshape or a reader needs a dense
//! tensor. Each result starts from the order that its own kernel likes, and gives that up only for
//! one that spares a copy later.

use crate::Result;
use crate::fuse::{Fused, Unit};
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::HashSet;
use tensorplan_core::tensor::{Layout, LayoutBuf, MAX_RANK};
use tensorplan_graph::ir::{Graph, Op, TensorType, ValueId};

/// Axes, from the outermost in memory to the innermost.
pub type Order = Vec<usize>;

/// The highest rank for which every order is tried.
pub const SEARCHED_RANK: usize = 4;

/// The layout without gaps that has its axes in this order.
pub fn in_order(tensor_type: &TensorType, order: &[usize]) -> Result<LayoutBuf<MAX_RANK>> {
    let sizes: Vec<usize> = order.iter().map(|&axis| tensor_type.shape[axis]).collect();
    Ok(LayoutBuf::dense(tensor_type.dtype, &sizes)?.permute(&inverse(order))?)
}

pub fn inverse(order: &[usize]) -> Order {
    (0..order.len())
        .sorted_by_key(|&place| order[place])
        .collect()
}

pub fn channels_last(rank: usize) -> Order {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

/// The order of the first of these layouts that repeats nothing, unless that is row-major.
pub fn order_of<'a>(layouts: impl IntoIterator<Item = Layout<'a>>) -> Option<Order> {
    let repeats = |layout: &Layout<'_>| {
        layout
            .shape()
            .iter()
            .zip(layout.strides())
            .any(|(&size, &stride)| size > 1 && stride == 0)
    };
    let layout = layouts
        .into_iter()
        .find(|layout| !repeats(layout))
        .filter(|layout| !layout.is_dense())?;
    let distance = |&axis: &usize| {
        if layout.shape()[axis] > 1 {
            layout.strides()[axis].unsigned_abs()
        } else {
            usize::MAX
        }
    };
    Some(
        (0..layout.rank())
            .sorted_by_key(|axis| Reverse(distance(axis)))
            .collect(),
    )
}

/// Who reads each value of a graph.
pub struct Layouts<'a> {
    graph: &'a Graph,
    /// Each value that is read with the node that reads it, sorted.
    reads: Vec<(ValueId, usize)>,
    /// By node, whether its kernel stores it.
    is_root: Vec<bool>,
    is_output: Vec<bool>,
}

impl<'a> Layouts<'a> {
    pub fn new(fused: &Fused<'a>) -> Self {
        let graph = fused.graph;
        let (mut is_root, mut is_output) = (
            vec![false; graph.nodes.len()],
            vec![false; graph.types.len()],
        );
        for unit in &fused.units {
            if let Unit::Group(group) = unit {
                is_root[group.root] = true;
            }
        }
        graph
            .outputs
            .iter()
            .for_each(|output| is_output[output.0] = true);
        let reads = graph
            .nodes
            .iter()
            .enumerate()
            .flat_map(|(index, node)| node.inputs.iter().map(move |&input| (input, index)));
        Self {
            graph,
            reads: reads.sorted().collect(),
            is_root,
            is_output,
        }
    }

    /// The layout, of the value's shape and with the dtype of `stored`, in which the kernel that
    /// ends at node `root` writes. It is one that the kernel `takes`, and row-major by default.
    pub fn choose(
        &self,
        value: ValueId,
        root: usize,
        liked: Option<Order>,
        takes: impl Fn(Layout<'_>) -> bool,
    ) -> Result<LayoutBuf<MAX_RANK>> {
        let dtype = self.graph[self.graph.nodes[root].outputs[0]].dtype;
        let (stored, rank) = (
            TensorType {
                dtype,
                shape: self.graph[value].shape.clone(),
            },
            self.graph[value].shape.len(),
        );
        let mut best = (usize::MAX, LayoutBuf::dense(dtype, &stored.shape)?);
        // The first of these is row-major.
        let others =
            (0..rank)
                .permutations(rank)
                .take(if rank <= SEARCHED_RANK { usize::MAX } else { 1 });
        let keeps_rows = |order: &Order| order.last().is_none_or(|last| last + 1 == rank);
        let others = others
            .clone()
            .filter(keeps_rows)
            .chain(others.filter(|order| !keeps_rows(order)));
        for order in liked.into_iter().chain(others) {
            let layout = in_order(&stored, &order)?;
            let copies = if takes(layout.layout()) {
                self.copies(value, root, layout)
            } else {
                usize::MAX
            };
            if copies < best.0 {
                best = (copies, layout);
            }
            if copies == 0 {
                break;
            }
        }
        Ok(best.1)
    }

    /// How many copies a layout leads to, in views and maps up to the next stored tensors.
    fn copies(&self, value: ValueId, root: usize, layout: LayoutBuf<MAX_RANK>) -> usize {
        let (mut pending, mut seen, mut copies) = (vec![(value, layout)], HashSet::new(), 0);
        while let Some((value, layout)) = pending.pop() {
            let is_strided = usize::from(!layout.layout().is_dense());
            copies += usize::from(self.is_output[value.0]) * is_strided;
            let reads = self.reads[self.reads.partition_point(|&(read, _)| read < value)..].iter();
            for &(_, reader) in reads.take_while(|&&(read, _)| read == value) {
                let (op, Some(&output)) = (
                    &self.graph.nodes[reader].op,
                    self.graph.nodes[reader].outputs.first(),
                ) else {
                    continue;
                };
                match op {
                    Op::View(view) => match view.apply(&layout, &self.graph[output].shape) {
                        Ok(Some(viewed)) => pending.push((output, viewed)),
                        _ => copies += 1,
                    },
                    Op::Map(_)
                        if (reader == root || !self.is_root[reader]) && seen.insert(reader) =>
                    {
                        pending.push((output, layout))
                    }
                    Op::Quantized(_) | Op::Sort { .. } | Op::Scatter { .. } | Op::Custom { .. } => {
                        copies += is_strided
                    }
                    _ => {}
                }
            }
        }
        copies
    }
}
