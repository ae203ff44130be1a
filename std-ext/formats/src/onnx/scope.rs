//! Walks graphs and function bodies, and keeps the values that their names stand for.

use super::node::Node;
use super::value::{Value, refuse, require, tensors, values};
use super::{operators, proto};
use crate::CustomOperators;
use std::cell::Cell;
use std::collections::HashMap;
use tensorplan_graph::{Error, Reader, Result, Tensor};

/// How deep calls, branches and loops may nest.
const MAX_DEPTH: usize = 32;
/// How many nodes one trace may meet, with functions inlined and loops unrolled.
const MAX_NODES: usize = 500_000;
/// The oldest version of the default domain whose attributes the operators follow.
const OLDEST_OPSET: i64 = 7;

/// What a model's nodes can call.
pub struct Library {
    opset: i64,
    /// By name and overload.
    functions: HashMap<(String, String), proto::Function>,
    custom: CustomOperators,
}

impl Library {
    pub fn new(model: proto::Model, custom: CustomOperators) -> Self {
        let keyed = |function: proto::Function| {
            (
                (function.qualified_name(), function.overload.clone()),
                function,
            )
        };
        Self {
            opset: proto::default_opset(&model.opsets).unwrap_or(OLDEST_OPSET),
            functions: model.functions.into_iter().map(keyed).collect(),
            custom,
        }
    }

    /// The outputs of the model's main graph.
    pub fn trace(
        &self,
        graph: &proto::Graph,
        names: &[String],
        inputs: &[Tensor],
        reader: &Reader<'_>,
    ) -> Result<Vec<Tensor>> {
        let scope = Scope {
            library: self,
            reader,
            budget: &Cell::new(MAX_NODES),
            depth: 0,
            opset: self.opset,
            arguments: &[],
            outer: None,
            values: HashMap::new(),
        };
        tensors(&scope.graph(graph, names.iter().zip(values(inputs.to_vec())))?)
    }
}

pub type Attributes<'a> = [(&'a str, &'a proto::Attribute)];

pub struct Scope<'a> {
    library: &'a Library,
    pub reader: &'a Reader<'a>,
    budget: &'a Cell<usize>,
    depth: usize,
    pub opset: i64,
    /// The attributes of the call whose function this is in.
    arguments: &'a Attributes<'a>,
    outer: Option<&'a Scope<'a>>,
    values: HashMap<&'a str, Value>,
}

impl<'a> Scope<'a> {
    /// The outputs of a graph that sees the values of this scope.
    pub fn graph(
        &'a self,
        graph: &'a proto::Graph,
        inputs: impl Iterator<Item = (&'a String, Value)>,
    ) -> Result<Vec<Value>> {
        let mut scope = self.inner()?;
        for tensor in &graph.initializers {
            scope
                .values
                .insert(&tensor.fields.name, Value::constant(tensor));
        }
        for sparse in &graph.sparse_initializers {
            scope
                .values
                .insert(&sparse.values.fields.name, Value::sparse_constant(sparse)?);
        }
        scope
            .values
            .extend(inputs.map(|(name, value)| (name.as_str(), value)));
        scope.walk(
            &graph.nodes,
            graph.outputs.iter().map(|output| &output.name),
        )
    }

    fn call(&'a self, function: &'a proto::Function, node: &'a Node<'a>) -> Result<Vec<Value>> {
        let defaults = function
            .defaults
            .iter()
            .map(|attribute| (attribute.name.as_str(), attribute));
        let arguments = Vec::from_iter(node.attributes.iter().copied().chain(defaults));
        require(
            arguments
                .iter()
                .all(|(_, attribute)| attribute.graph.is_none()),
            "a function cannot be passed a graph",
        )?;
        let inputs = function.inputs.iter().enumerate();
        let scope = Scope {
            opset: proto::default_opset(&function.opsets).unwrap_or(self.opset),
            arguments: &arguments,
            outer: None,
            values: inputs
                .map(|(position, name)| (name.as_str(), node.value(position).clone()))
                .collect(),
            ..self.inner()?
        };
        scope.walk(&function.nodes, function.outputs.iter())
    }

    fn inner(&'a self) -> Result<Self> {
        if self.depth >= MAX_DEPTH {
            return refuse(format!(
                "functions, branches and loops nest more than {MAX_DEPTH} deep"
            ));
        }
        self.spend()?;
        Ok(Self {
            depth: self.depth + 1,
            outer: Some(self),
            values: HashMap::new(),
            ..*self
        })
    }

    fn spend(&self) -> Result<()> {
        let Some(left) = self.budget.get().checked_sub(1) else {
            return refuse(format!(
                "with functions inlined and loops unrolled, the model has over {MAX_NODES} nodes"
            ));
        };
        self.budget.set(left);
        Ok(())
    }

    fn get(&self, name: &str) -> Result<Value> {
        let mut scopes = std::iter::successors(Some(self), |scope| scope.outer);
        match scopes.find_map(|scope| scope.values.get(name)) {
            _ if name.is_empty() => Ok(Value::Absent),
            Some(value) => Ok(value.clone()),
            None => refuse(format!("{name:?} is read before anything writes it")),
        }
    }

    /// A value is dropped after its last use, so that a segment keeps only what is still needed.
    fn walk(
        mut self,
        nodes: &'a [proto::Node],
        outputs: impl Iterator<Item = &'a String> + Clone,
    ) -> Result<Vec<Value>> {
        let mut last_uses = HashMap::new();
        for (index, node) in nodes.iter().enumerate() {
            last_uses.extend(names_read(node).into_iter().map(|name| (name, index)));
        }
        last_uses.extend(outputs.clone().map(|name| (name.as_str(), nodes.len())));

        for (index, node) in nodes.iter().enumerate() {
            let name = if node.name.is_empty() {
                node.outputs.first().unwrap_or(&node.name)
            } else {
                &node.name
            };
            let label = format!("node {index} {name:?} ({})", node.operator);
            let results = self.node(node, &label).map_err(|cause| Error::InNode {
                node: label,
                cause: cause.into(),
            })?;
            self.values
                .extend(node.outputs.iter().map(String::as_str).zip(results));
            for name in names_read(node)
                .into_iter()
                .filter(|name| last_uses[name] == index)
            {
                self.values.remove(name);
            }
        }
        outputs.map(|name| self.get(name)).collect()
    }

    fn node(&self, proto: &proto::Node, label: &str) -> Result<Vec<Value>> {
        self.spend()?;
        let resolved =
            proto
                .attributes
                .iter()
                .filter_map(|attribute| match attribute.reference.as_str() {
                    "" => Some((attribute.name.as_str(), attribute)),
                    reference => self
                        .arguments
                        .iter()
                        .find(|(name, _)| *name == reference)
                        .map(|&(_, given)| (attribute.name.as_str(), given)),
                });
        let inputs = proto
            .inputs
            .iter()
            .map(|name| self.get(name))
            .collect::<Result<_>>()?;
        let node = Node::new(self, inputs, resolved.collect(), &proto.outputs);

        let key = (proto.qualified_operator(), proto.overload.clone());
        let results = if let Some(custom) = self.library.custom.get(&key.0) {
            values(custom(&node.for_user()?)?)
        } else if let Some(function) = self.library.functions.get(&key) {
            self.call(function, &node)?
        } else if self.opset < OLDEST_OPSET
            && key.0 == proto.operator
            && !proto.attributes.is_empty()
        {
            return refuse(format!(
                "the model has opset {}; convert it to {OLDEST_OPSET} or later with onnx.version_converter",
                self.opset
            ));
        } else {
            let results = operators::find(&key.0).map_or_else(
                || refuse("it is not supported"),
                |operator| operator.import(&node),
            );
            node.check_attributes().and(results)?
        };
        if let Some(position) =
            (results.len()..proto.outputs.len()).find(|&position| node.wants(position))
        {
            return refuse(format!("its output {position} is not supported"));
        }
        results
            .into_iter()
            .map(|result| settle(result, label))
            .collect()
    }
}

/// A node's result, folded if it is shape arithmetic, and named after the node.
fn settle(value: Value, label: &str) -> Result<Value> {
    let Value::Tensor(tensor) = value else {
        return Ok(value);
    };
    if let Some(size) = tensor.shape().iter().find(|size| !size.is_simple()) {
        size.require_fixed("further arithmetic")?;
    }
    Ok(Value::Tensor(tensor.folded().named_throughout(label)))
}

/// The inputs of a node and of the graphs inside it.
fn names_read(node: &proto::Node) -> Vec<&str> {
    let inside = node.graphs().flat_map(|graph| {
        graph
            .nodes
            .iter()
            .flat_map(names_read)
            .chain(graph.outputs.iter().map(|output| output.name.as_str()))
    });
    node.inputs
        .iter()
        .map(String::as_str)
        .chain(inside)
        .collect()
}
