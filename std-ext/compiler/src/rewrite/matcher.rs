//! The questions that rules ask of a graph.

use crate::uses::Uses;
use tensorplan_core::descriptor::{Axes, Reduction};
use tensorplan_core::expression::ScalarOp;
use tensorplan_graph::ir::{Graph, Node, Op, TensorType, ValueId, View};

pub struct Matcher<'a> {
    pub graph: &'a Graph,
    pub uses: Uses,
    /// By value, whether it depends on no input.
    is_constant: Vec<bool>,
    added_types: Vec<TensorType>,
}

impl<'a> Matcher<'a> {
    pub fn new(graph: &'a Graph, uses: Uses) -> Self {
        let mut is_constant = vec![false; graph.types.len()];
        for node in &graph.nodes {
            let is_known = node.inputs.iter().all(|input| is_constant[input.0]);
            node.outputs
                .iter()
                .for_each(|output| is_constant[output.0] = is_known);
        }
        Self {
            graph,
            uses,
            is_constant,
            added_types: Vec::new(),
        }
    }

    /// A new value, for a replacement to define.
    pub fn add_value(&mut self, tensor_type: TensorType) -> ValueId {
        self.added_types.push(tensor_type);
        ValueId(self.graph.types.len() + self.added_types.len() - 1)
    }

    /// The type of a value, which may be a new one.
    pub fn type_of(&self, value: ValueId) -> &TensorType {
        self.graph
            .types
            .get(value.0)
            .unwrap_or_else(|| &self.added_types[value.0 - self.graph.types.len()])
    }

    pub fn is_constant(&self, value: ValueId) -> bool {
        self.is_constant[value.0]
    }

    pub fn into_added_types(self) -> Vec<TensorType> {
        self.added_types
    }

    pub fn node(&self, value: ValueId) -> Option<&'a Node> {
        self.uses.node(self.graph, value)
    }

    /// The operands, if `op` makes the value.
    pub fn map<const N: usize>(&self, op: ScalarOp, value: ValueId) -> Option<[ValueId; N]> {
        self.node(value)
            .filter(|node| node.op == Op::Map(op))?
            .inputs[..]
            .try_into()
            .ok()
    }

    /// The first match of `rule` on the operands of a commutative `op`, in either order.
    pub fn either<T>(
        &self,
        op: ScalarOp,
        value: ValueId,
        rule: impl Fn(ValueId, ValueId) -> Option<T>,
    ) -> Option<T> {
        let [left, right] = self.map(op, value)?;
        rule(left, right).or_else(|| rule(right, left))
    }

    /// The number, if the value is one real number everywhere.
    pub fn constant(&self, mut value: ValueId) -> Option<f64> {
        loop {
            match self.node(value)? {
                Node {
                    op: Op::Fill(scalar),
                    ..
                } => return Some(scalar.real()).filter(|_| scalar.imaginary() == 0.0),
                Node {
                    op: Op::View(_),
                    inputs,
                    ..
                } => value = inputs[0],
                _ => return None,
            }
        }
    }

    /// What lies behind any views, and each of them in turn with the shape that it leads to.
    pub fn views_of(&self, mut value: ValueId) -> (ValueId, Vec<(&'a View, &'a [usize])>) {
        let mut views = Vec::new();
        while let Some(Node {
            op: Op::View(view),
            inputs,
            ..
        }) = self.node(value)
        {
            views.push((view, &self.graph[value].shape[..]));
            value = inputs[0];
        }
        views.reverse();
        (value, views)
    }

    /// What lies behind a broadcast.
    pub fn unbroadcast(&self, value: ValueId) -> ValueId {
        self.node(value)
            .filter(|node| node.op == Op::View(View::Broadcast))
            .map_or(value, |view| view.inputs[0])
    }

    /// What lies behind any reshapes.
    pub fn unshaped(&self, mut value: ValueId) -> ValueId {
        while let Some(Node {
            op: Op::View(View::Reshape),
            inputs,
            ..
        }) = self.node(value)
        {
            value = inputs[0];
        }
        value
    }

    /// What lies behind a cast between a narrow float and `f32`.
    pub fn uncast(&self, value: ValueId) -> ValueId {
        let is_narrow = |&[source]: &[ValueId; 1]| {
            self.graph[source].dtype.computed() == self.graph[value].dtype.computed()
        };
        self.map(ScalarOp::Cast, value)
            .filter(is_narrow)
            .map_or(value, |[source]| source)
    }

    /// The input and the axes, if the value is this reduction, perhaps reshaped.
    pub fn reduction(&self, wanted: Reduction, value: ValueId) -> Option<(ValueId, Axes)> {
        match self.node(self.unshaped(value))? {
            &Node {
                op:
                    Op::Reduce {
                        reduction,
                        axes,
                        in_order: false,
                    },
                ref inputs,
                ..
            } if reduction == wanted => Some((inputs[0], axes)),
            _ => None,
        }
    }

    /// What `rule` finds in a value with one element for each line, if `value` spreads that
    /// back along the same lines.
    pub fn spread<T>(
        &self,
        value: ValueId,
        rule: impl FnOnce(ValueId) -> Option<(T, Axes)>,
    ) -> Option<(T, Axes)> {
        let per_line = self
            .node(value)
            .filter(|node| node.op == Op::View(View::Broadcast))?
            .inputs[0];
        let ((found, axes), shape) = (rule(per_line)?, &self.graph[value].shape);
        let own = self.graph[per_line]
            .shape
            .iter()
            .rev()
            .chain(std::iter::repeat(&1));
        let mut sizes = shape.iter().enumerate().rev().zip(own);
        sizes
            .all(|((axis, size), own)| *own == if axes.contains(axis) { 1 } else { *size })
            .then_some((found, axes))
    }

    /// The dividend, and what `rule` finds in the divisor, if the value is a quotient by
    /// something spread along lines, or a product with its reciprocal.
    pub fn quotient<T>(
        &self,
        value: ValueId,
        rule: impl Fn(ValueId) -> Option<(T, Axes)> + Copy,
    ) -> Option<(ValueId, T, Axes)> {
        let reciprocal = |value| {
            self.map(ScalarOp::Div, self.unshaped(value))
                .filter(|&[one, _]| self.constant(one) == Some(1.0))
                .and_then(|[_, divisor]| rule(divisor))
        };
        let (dividend, (found, axes)) = match self.map(ScalarOp::Div, value) {
            Some([dividend, divisor]) => (dividend, self.spread(divisor, rule)?),
            None => self.either(ScalarOp::Mul, value, |dividend, factor| {
                Some((dividend, self.spread(factor, reciprocal)?))
            })?,
        };
        Some((dividend, found, axes))
    }
}
