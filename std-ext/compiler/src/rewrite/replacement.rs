//! Builds the nodes that a rule puts in the place of one.

use super::matcher::Matcher;
use tensorplan_core::DType;
use tensorplan_core::expression::ScalarOp;
use tensorplan_graph::ir::{Node, Op, TensorType, ValueId, View};

pub struct Replacement<'m, 'a> {
    matcher: &'m mut Matcher<'a>,
    original: &'m Node,
    nodes: Vec<Node>,
}

impl<'a> Matcher<'a> {
    /// New nodes, which take the name of `original`.
    pub fn beside<'m>(&'m mut self, original: &'m Node) -> Replacement<'m, 'a> {
        Replacement {
            matcher: self,
            original,
            nodes: Vec::new(),
        }
    }
}

impl Replacement<'_, '_> {
    pub fn add(
        &mut self,
        op: Op,
        inputs: impl Into<Vec<ValueId>>,
        dtype: DType,
        shape: &[usize],
    ) -> ValueId {
        self.add_beside(self.original, op, inputs, dtype, shape)
    }

    /// The same, under another node's name.
    pub fn add_beside(
        &mut self,
        named: &Node,
        op: Op,
        inputs: impl Into<Vec<ValueId>>,
        dtype: DType,
        shape: &[usize],
    ) -> ValueId {
        let output = self.matcher.add_value(TensorType {
            dtype,
            shape: shape.to_vec(),
        });
        self.nodes.push(named.beside(op, inputs.into(), output));
        output
    }

    /// A map with the type of its last operand.
    pub fn map<const N: usize>(&mut self, op: ScalarOp, operands: [ValueId; N]) -> ValueId {
        let TensorType { dtype, shape } = self.matcher.type_of(operands[N - 1]).clone();
        self.add(Op::Map(op), operands, dtype, &shape)
    }

    pub fn view(&mut self, view: View, input: ValueId, shape: &[usize]) -> ValueId {
        self.add(
            Op::View(view),
            [input],
            self.matcher.type_of(input).dtype,
            shape,
        )
    }

    /// `last` must define the original's outputs.
    pub fn ending_with(mut self, last: Node) -> Vec<Node> {
        self.nodes.push(last);
        self.nodes
    }
}
