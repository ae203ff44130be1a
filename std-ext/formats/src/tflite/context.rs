//! Walks a subgraph's nodes in order, and records each as tensors.

use super::node::Node;
use super::quantized::flip_sign;
use super::schema::{Operator, Subgraph, Subgraphs};
use super::tensor_info::TensorInfo;
use super::variables::{Variable, Variables};
use super::{constants, operators, require, unusable};
use crate::CustomOperators;
use std::cell::Cell;
use std::collections::HashMap;
use tensorplan_core::DType;
use tensorplan_graph::{Dim, Error, Reader, Result, Tensor};

const MAX_CALL_DEPTH: usize = 16;

/// A subgraph is recorded once for each call, so a small file can stand for a huge graph.
const MAX_NODES: usize = 1 << 18;

/// What a tensor of the file stands for.
#[derive(Clone)]
pub enum Value {
    Tensor(Tensor),
    /// A handle on state.
    Variable(Variable),
    /// A slice whose size depends on the data. Converters make these to replace one element
    /// of a list, and the concatenation that follows has a known size again.
    Piece {
        source: Tensor,
        begin: Tensor,
        size: Tensor,
    },
}

impl Value {
    pub fn tensor(&self) -> Result<&Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            Self::Variable(_) => Err(unusable("a variable's handle is used as a tensor")),
            Self::Piece { .. } => Err(unusable(
                "the size of a SLICE before it depends on the data",
            )),
        }
    }
}

/// What all the nodes of a model share.
pub struct Context<'a> {
    pub subgraphs: &'a Subgraphs<'a>,
    pub custom: &'a CustomOperators,
    pub variables: &'a Variables,
    /// For shapes that depend on the data. A model with state has none.
    reader: Option<&'a Reader<'a>>,
    depth: Cell<usize>,
    nodes: Cell<usize>,
}

/// One call of a subgraph.
struct Scope<'a> {
    context: &'a Context<'a>,
    index: i32,
    subgraph: &'a Subgraph<'a>,
    values: HashMap<i32, Value>,
}

impl<'a> Context<'a> {
    pub fn new(
        subgraphs: &'a Subgraphs<'a>,
        custom: &'a CustomOperators,
        variables: &'a Variables,
        reader: Option<&'a Reader<'a>>,
    ) -> Self {
        Self {
            subgraphs,
            custom,
            variables,
            reader,
            depth: 0.into(),
            nodes: 0.into(),
        }
    }

    /// The elements of a tensor that decides a shape.
    pub fn sizes(&self, tensor: &Tensor) -> Result<Vec<Dim>> {
        require(tensor.dtype().is_integer(), "a size is not an integer")?;
        match self.reader.filter(|_| !self.is_nested()) {
            Some(reader) => reader.integers(tensor),
            None => tensor.known_integers().ok_or_else(|| {
                unusable("a size depends on the data, inside a subgraph or in a model with state")
            }),
        }
    }

    /// Whether a subgraph other than the main one is being recorded.
    pub fn is_nested(&self) -> bool {
        self.depth.get() > 1
    }

    /// Records a subgraph on these inputs, and gives its outputs.
    pub fn call(&self, index: i32, arguments: Vec<Value>) -> Result<Vec<Value>> {
        let (subgraph, depth) = (&self.subgraphs[&index], self.depth.get());
        self.nodes.set(self.nodes.get() + subgraph.operators.len());
        require(depth < MAX_CALL_DEPTH, "subgraphs nest more than 16 deep")?;
        require(
            self.nodes.get() <= MAX_NODES,
            "the model has more than 262,144 nodes",
        )?;
        require(
            arguments.len() == subgraph.inputs.len(),
            "a subgraph is given the wrong number of inputs",
        )?;
        let mut scope = Scope {
            context: self,
            index,
            subgraph,
            values: HashMap::new(),
        };
        for (&input, argument) in subgraph.inputs.iter().zip(arguments) {
            let argument = match argument {
                Value::Tensor(tensor) => {
                    Value::Tensor(with_declared_sign(tensor, &subgraph.tensor(input)?)?)
                }
                other => other,
            };
            scope.values.insert(input, argument);
        }
        self.depth.set(depth + 1);
        for (position, operator) in subgraph.operators.iter().enumerate() {
            let label = scope.label(position, operator);
            scope
                .record(operator, &label)
                .map_err(|cause| Error::InNode {
                    node: label,
                    cause: cause.into(),
                })?;
        }
        self.depth.set(depth);
        subgraph
            .outputs
            .iter()
            .map(|&output| scope.read(output, &subgraph.tensor(output)?))
            .collect()
    }
}

impl Scope<'_> {
    /// How errors and reports name a node.
    fn label(&self, position: usize, operator: &Operator<'_>) -> String {
        let output = operator
            .outputs
            .first()
            .and_then(|&output| self.subgraph.tensor(output).ok());
        let name = output.map(|info| info.name).unwrap_or_default();
        let label = format!(
            "node {position} {name:?} ({})",
            operator.kind.escape_debug()
        );
        match self.index {
            0 => label,
            index => format!("subgraph {index}, {label}"),
        }
    }

    /// A tensor that has been defined, or else state or a constant.
    fn read(&mut self, index: i32, info: &TensorInfo<'_>) -> Result<Value> {
        if let Some(value) = self.values.get(&index) {
            return Ok(value.clone());
        }
        if info.is_variable {
            return self
                .context
                .variables
                .read(&Variable::Layer(self.index, index), info)
                .map(Value::Tensor);
        }
        if info.data.is_empty() && info.elements() > 0 {
            return Err(info.fault("is read before anything writes it").into());
        }
        let constant = Value::Tensor(Tensor::constant(constants::read(info)?));
        self.values.insert(index, constant.clone());
        Ok(constant)
    }

    fn record(&mut self, operator: &Operator<'_>, label: &str) -> Result<()> {
        let subgraph = self.subgraph;
        let input = |&index: &i32| {
            let info = (index != -1).then(|| subgraph.tensor(index)).transpose()?;
            info.map(|info| self.read(index, &info).map(|value| (value, info)))
                .transpose()
        };
        let inputs = operator.inputs.iter().map(input).collect::<Result<_>>()?;

        let node = Node {
            context: self.context,
            subgraph: self.index,
            operator,
            inputs,
            outputs: subgraph.tensors(&operator.outputs)?,
        };
        let importer =
            operators::find(operator, subgraph, self.context.custom).map_err(unusable)?;
        let results = importer.record(&node)?;
        if results.len() != node.outputs.len() {
            let (given, declared) = (results.len(), node.outputs.len());
            return Err(unusable(format!(
                "it gives {given} outputs, but the file declares {declared}"
            )));
        }
        for ((&index, info), result) in operator.outputs.iter().zip(&node.outputs).zip(results) {
            let value = match result {
                Value::Tensor(tensor) => {
                    Value::Tensor(as_declared(tensor, info)?.named_throughout(label))
                }
                other => other,
            };
            self.values.insert(index, value);
        }
        Ok(())
    }
}

/// Bytes pass freely between plain uint8 and quantised uint8, which is imported as int8.
fn with_declared_sign(tensor: Tensor, info: &TensorInfo<'_>) -> Result<Tensor> {
    match (tensor.dtype(), info.dtype()?) {
        (DType::U8, DType::I8) if info.is_unsigned() => flip_sign(&tensor),
        (DType::I8, DType::U8) => flip_sign(&tensor),
        _ => Ok(tensor),
    }
}

/// A node's result, checked against what the file declares.
fn as_declared(tensor: Tensor, info: &TensorInfo<'_>) -> Result<Tensor> {
    let (tensor, dtype) = (with_declared_sign(tensor, info)?, info.dtype()?);
    let agrees = |(axis, size): (usize, &Dim)| {
        info.is_open(axis) || size.fixed().is_none_or(|size| size == info.shape[axis])
    };
    if tensor.dtype() == dtype {
        if info.shape.is_empty()
            || tensor.rank() == info.shape.len() && tensor.shape().iter().enumerate().all(agrees)
        {
            return Ok(tensor);
        }
        // Older converters add and drop axes of size one without a node for it.
        let moving =
            |shape: &[usize]| Vec::from_iter(shape.iter().copied().filter(|&size| size != 1));
        if tensor
            .fixed_shape()
            .is_ok_and(|shape| moving(&shape) == moving(&info.shape))
        {
            return tensor.reshape(&info.shape);
        }
    }
    let (computed, shape) = (tensor.tensor_type(), &info.shape);
    Err(unusable(format!(
        "it gives {computed}, but the file declares {dtype}{shape:?}"
    )))
}
