//! Graphs with named inputs and outputs, and state.

use crate::ir::{Graph, TensorType, ValueId};
use crate::tensor::trace;
use crate::{Array, Bindings, Dim, Error, Recipe, Result, Tensor};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use tensorplan_core::DType;
use tensorplan_core::plan::Quantization;

/// A named input or output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Port<D = usize> {
    /// Its name.
    pub name: String,
    /// Its dtype and shape.
    pub tensor_type: TensorType<D>,
    /// Its scale and zero point, if it is quantised.
    pub quantization: Option<Quantization>,
}

/// A whole tensor program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function<D = usize> {
    /// The inputs.
    pub inputs: Vec<Port<D>>,
    /// The outputs.
    pub outputs: Vec<Port<D>>,
    /// The initial value of everything that one run leaves for the next.
    pub states: Vec<Array>,
    /// From the inputs and then the states, to the outputs and then the next states.
    pub graph: Graph<D>,
    /// The named dimensions that depend on the data, in the order in which they are found.
    /// Each has a graph from the inputs to its size.
    #[serde(default = "Vec::new")]
    pub sizes: Vec<(String, Graph<D>)>,
    /// The sizes that named dimensions have when nothing else gives them one.
    #[serde(default)]
    pub default_sizes: Bindings,
    /// Sizes that must not be negative for the graph to be right.
    #[serde(default)]
    pub assumptions: Vec<Dim>,
    /// How to trace it again, where the graph does not serve. It is not saved.
    #[serde(skip)]
    pub recipe: Option<Recipe>,
}

impl<D> Function<D> {
    pub(crate) fn new(inputs: Vec<Port<D>>, outputs: Vec<Port<D>>, graph: Graph<D>) -> Self {
        Self {
            inputs,
            outputs,
            states: Vec::new(),
            graph,
            sizes: Vec::new(),
            default_sizes: Bindings::new(),
            assumptions: Vec::new(),
            recipe: None,
        }
    }
}

/// The graph alone, with its inputs and outputs named by their numbers.
impl From<Graph> for Function {
    fn from(graph: Graph) -> Self {
        let port = |&value: &ValueId| Port {
            name: value.0.to_string(),
            // A value without a type is left for `check` to report.
            tensor_type: graph.types.get(value.0).cloned().unwrap_or(TensorType {
                dtype: DType::Bool,
                shape: Vec::new(),
            }),
            quantization: None,
        };
        let [inputs, outputs] =
            [&graph.inputs, &graph.outputs].map(|values| values.iter().map(port).collect());
        Self::new(inputs, outputs, graph)
    }
}

impl Function {
    /// Checks the graph, and that the ports and states are its inputs and outputs.
    pub fn check(&self) -> Result<()> {
        self.graph.check()?;
        let agrees = |ports: &[Port], values: &[ValueId]| {
            let declared = ports
                .iter()
                .map(|port| port.tensor_type.clone())
                .chain(self.states.iter().map(Array::tensor_type));
            declared.eq(values.iter().map(|&value| self.graph[value].clone()))
        };
        match agrees(&self.inputs, &self.graph.inputs) && agrees(&self.outputs, &self.graph.outputs)
        {
            true => Ok(()),
            false => Err(Error::Malformed(
                "the ports are not the graph's inputs and outputs".into(),
            )),
        }
    }
}

impl Function<Dim> {
    /// The function for particular sizes of the named dimensions.
    pub fn specialize(&self, bindings: &Bindings) -> Result<Function> {
        Ok(self.segment_for(bindings, None)?.function)
    }

    /// The function's own graph with these sizes in it.
    pub(crate) fn substitute(&self, bindings: &Bindings) -> Result<Function> {
        let is_broken =
            |size: &&Dim| matches!(size.evaluate(bindings), Err(Error::InvalidDimension { .. }));
        if let Some(size) = self.assumptions.iter().find(is_broken) {
            return Err(Error::Refused(format!(
                "the program was saved for sizes with {size} ≥ 0; for others, load the model that it came from"
            )));
        }
        let ports = |ports: &[Port<Dim>]| -> Result<Vec<Port>> {
            let port = |port: &Port<Dim>| {
                let tensor_type = port.tensor_type.specialize(bindings)?;
                Ok(Port {
                    name: port.name.clone(),
                    tensor_type,
                    quantization: port.quantization,
                })
            };
            ports.iter().map(port).collect()
        };
        Ok(Function {
            states: self.states.clone(),
            ..Function::new(
                ports(&self.inputs)?,
                ports(&self.outputs)?,
                self.graph.specialize(bindings)?,
            )
        })
    }

    /// `bindings`, and the default size of each name that they lack.
    pub fn with_default_sizes(&self, bindings: &Bindings) -> Bindings {
        self.default_sizes
            .clone()
            .into_iter()
            .chain(bindings.clone())
            .collect()
    }
}

/// Declares a function's inputs and state, and traces its outputs back to them.
///
/// ```
/// use tensorplan_core::DType;
///
/// let mut builder = tensorplan_graph::FunctionBuilder::default();
/// let image = builder.input("image", DType::I8, [2, 3])?;
/// builder.output("flat", &image.reshape([6])?);
/// assert_eq!(builder.finish()?.graph.nodes.len(), 1);
/// # Ok::<(), tensorplan_graph::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct FunctionBuilder {
    inputs: Vec<(String, Tensor)>,
    outputs: Vec<(String, Tensor)>,
    states: Vec<State>,
    sizes: Vec<(String, Tensor)>,
    default_sizes: Bindings,
}

#[derive(Debug)]
struct State {
    initial: Array,
    current: Tensor,
    next: Tensor,
}

impl FunctionBuilder {
    /// Declares the next input.
    pub fn input(
        &mut self,
        name: &str,
        dtype: DType,
        shape: impl IntoIterator<Item: Into<Dim>>,
    ) -> Result<Tensor> {
        let input = Tensor::placeholder(TensorType {
            dtype,
            shape: shape.into_iter().map(Into::into).collect(),
        })?;
        self.inputs.push((name.to_owned(), input.clone()));
        Ok(input)
    }

    /// Declares the next output.
    pub fn output(&mut self, name: &str, tensor: &Tensor) {
        self.outputs.push((name.to_owned(), tensor.clone()));
    }

    /// Declares a dimension whose size is the value of an `i64` scalar, which may depend on
    /// the inputs. A host finds it before each run. Firmware needs a bound instead.
    pub fn size(&mut self, name: &str, value: &Tensor) -> Result<Dim> {
        value.expect_type(
            "a size",
            &TensorType {
                dtype: DType::I64,
                shape: Vec::new(),
            },
        )?;
        self.sizes.push((name.to_owned(), value.clone()));
        Ok(name.into())
    }

    /// Gives a named dimension a size for when nothing else gives it one.
    pub fn default_size(&mut self, name: &str, size: usize) {
        self.default_sizes.insert(name.to_owned(), size);
    }

    /// Declares a value that persists between runs, and gives it as a run finds it.
    pub fn state(&mut self, initial: Array) -> Result<Tensor> {
        let current = Tensor::placeholder(Tensor::constant(initial.clone()).tensor_type().clone())?;
        self.states.push(State {
            initial,
            current: current.clone(),
            next: current.clone(),
        });
        Ok(current)
    }

    /// Sets what a run leaves in `state` for the next one.
    pub fn update(&mut self, state: &Tensor, next: &Tensor) -> Result<()> {
        next.expect_type("updating state", state.tensor_type())?;
        let declared = self
            .states
            .iter_mut()
            .find(|declared| declared.current.is(state));
        declared.ok_or(Error::ForeignInput)?.next = next.clone();
        Ok(())
    }

    /// The function. Operations that no output or state depends on are left out.
    pub fn finish(self) -> Result<Function<Dim>> {
        let tensors = |named: &[(String, Tensor)], of_state: fn(&State) -> &Tensor| {
            let named = named.iter().map(|(_, tensor)| tensor);
            named
                .chain(self.states.iter().map(of_state))
                .cloned()
                .collect::<Vec<_>>()
        };
        let parameters = tensors(&self.inputs, |state| &state.current);
        let results = tensors(&self.outputs, |state| &state.next);
        let count = self.inputs.len();
        let size = |(name, value)| Ok((name, trace::closed(&parameters[..count], &[value])?));
        Ok(Function {
            sizes: self.sizes.into_iter().map(size).collect::<Result<_>>()?,
            states: self.states.into_iter().map(|state| state.initial).collect(),
            default_sizes: self.default_sizes,
            ..Function::new(
                ports(self.inputs)?,
                ports(self.outputs)?,
                trace::closed(&parameters, &results)?,
            )
        })
    }
}

fn ports(named: Vec<(String, Tensor)>) -> Result<Vec<Port<Dim>>> {
    let port = |(name, tensor): (String, Tensor)| Port {
        name,
        tensor_type: tensor.tensor_type().clone(),
        quantization: None,
    };
    let ports = Vec::from_iter(named.into_iter().map(port));
    expect_distinct(&ports).map(|()| ports)
}

pub(crate) fn expect_distinct(ports: &[Port<Dim>]) -> Result<()> {
    let mut names = HashSet::new();
    let repeated = ports.iter().find(|port| !names.insert(&port.name));
    repeated.map_or(Ok(()), |port| {
        Err(Error::DuplicateName {
            name: port.name.clone(),
        })
    })
}
