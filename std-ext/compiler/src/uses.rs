//! Who makes each value, and how often it is read.

use tensorplan_graph::ir::{Graph, Node, ValueId};

pub struct Uses {
    producers: Vec<Option<usize>>,
    readers: Vec<usize>,
}

impl Uses {
    pub fn new(graph: &Graph) -> Self {
        let mut uses = Self {
            producers: vec![None; graph.types.len()],
            readers: vec![0; graph.types.len()],
        };
        for (index, node) in graph.nodes.iter().enumerate() {
            node.outputs
                .iter()
                .for_each(|output| uses.producers[output.0] = Some(index));
        }
        let reads = graph
            .nodes
            .iter()
            .flat_map(|node| &node.inputs)
            .chain(&graph.outputs);
        reads.for_each(|value| uses.readers[value.0] += 1);
        uses
    }

    /// The index of the node that makes `value`, unless it is an input.
    pub fn producer(&self, value: ValueId) -> Option<usize> {
        self.producers.get(value.0).copied().flatten()
    }

    pub fn reads(&self, value: ValueId) -> usize {
        self.readers[value.0]
    }

    /// That node itself.
    pub fn node<'a>(&self, graph: &'a Graph, value: ValueId) -> Option<&'a Node> {
        Some(&graph.nodes[self.producer(value)?])
    }

    /// The index of the node that makes `value`, if just one read of it exists.
    pub fn private_producer(&self, value: ValueId) -> Option<usize> {
        self.producer(value).filter(|_| self.readers[value.0] == 1)
    }
}
