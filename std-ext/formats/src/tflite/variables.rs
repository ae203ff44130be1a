//! What a model keeps from one run to the next, as the state of its function.

use super::schema::Subgraphs;
use super::tensor_info::TensorInfo;
use super::{require, unusable};
use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use tensorplan_core::DType;
use tensorplan_graph::{Array, FunctionBuilder, Result, Tensor};

/// The most elements of a variable that the file has no data for.
const MAX_ELEMENTS: usize = 1 << 26;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Variable {
    /// A recurrent layer's tensor, by its subgraph and its index.
    Layer(i32, i32),
    /// By its container and its shared name.
    Resource(String, String),
}

struct State {
    at_start: Tensor,
    now: Tensor,
}

/// The variables, and the builder of the function that they are declared in.
#[derive(Default)]
pub struct Variables {
    builder: RefCell<FunctionBuilder>,
    states: RefCell<BTreeMap<Variable, State>>,
    is_initializing: Cell<bool>,
}

impl Variables {
    /// Those of recurrent layers, which have to exist before any loop around them does.
    pub fn of_layers(subgraphs: &Subgraphs<'_>) -> Result<Self> {
        let variables = Self::default();
        for (&position, subgraph) in subgraphs {
            let inputs = subgraph
                .operators
                .iter()
                .flat_map(|operator| &operator.inputs);
            for &index in inputs.filter(|&&index| index != -1) {
                let info = subgraph.tensor(index)?;
                if info.is_variable {
                    variables.read(&Variable::Layer(position, index), &info)?;
                }
            }
        }
        Ok(variables)
    }

    pub fn is_empty(&self) -> bool {
        self.states.borrow().is_empty()
    }

    pub fn builder(&self) -> RefMut<'_, FunctionBuilder> {
        self.builder.borrow_mut()
    }

    /// The value now. A variable that is new starts as zeros of the type of `like`.
    pub fn read(&self, variable: &Variable, like: &TensorInfo<'_>) -> Result<Tensor> {
        if !self.states.borrow().contains_key(variable) {
            self.declare(variable, zeros(like)?)?;
        }
        Ok(self.states.borrow()[variable].now.clone())
    }

    pub fn write(&self, variable: &Variable, value: &Tensor, like: &TensorInfo<'_>) -> Result<()> {
        if self.is_initializing.get() {
            let initial = value
                .known_array()
                .ok_or_else(|| unusable("a variable's initial value must be a constant"))?;
            return self.declare(variable, initial);
        }
        let old = self.read(variable, like)?;
        if old.tensor_type() != value.tensor_type() {
            let [old, new] = [&old, value].map(Tensor::tensor_type);
            return Err(unusable(format!("a variable of {old} is set to {new}")));
        }
        self.states
            .borrow_mut()
            .entry(variable.clone())
            .and_modify(|state| state.now = value.clone());
        Ok(())
    }

    /// What `record` writes to variables is their value before the first run, and after a reset.
    pub fn initialize<T>(&self, record: impl FnOnce() -> T) -> T {
        self.is_initializing.set(true);
        let result = record();
        self.is_initializing.set(false);
        result
    }

    /// Every value now, for a branch or a loop to carry.
    pub fn values(&self) -> Vec<Tensor> {
        self.states
            .borrow()
            .values()
            .map(|state| state.now.clone())
            .collect()
    }

    /// Sets all of [`Self::values`].
    pub fn restore(&self, values: &[Tensor]) -> Result<()> {
        let mut states = self.states.borrow_mut();
        require(
            states.len() == values.len(),
            "a variable in a branch or a loop has no initial value",
        )?;
        states
            .values_mut()
            .zip(values)
            .for_each(|(state, value)| state.now = value.clone());
        Ok(())
    }

    /// The builder, with the last value of each variable as its next state.
    pub fn finish(self) -> Result<FunctionBuilder> {
        let mut builder = self.builder.into_inner();
        for state in self.states.into_inner().values() {
            builder.update(&state.at_start, &state.now)?;
        }
        Ok(builder)
    }

    fn declare(&self, variable: &Variable, initial: Array) -> Result<()> {
        let at_start = self.builder().state(initial)?;
        let now = at_start.clone();
        self.states
            .borrow_mut()
            .insert(variable.clone(), State { at_start, now });
        Ok(())
    }
}

/// Only an int8 variable starts at its zero point, as in both of the format's runtimes.
fn zeros(like: &TensorInfo<'_>) -> Result<Array> {
    require(
        like.elements() <= MAX_ELEMENTS,
        "a variable has more than 2^26 elements",
    )?;
    let mut array = Array::zeros(like.dtype()?, &like.shape)?;
    if let (DType::I8, Some(&zero_point)) = (array.dtype(), like.zero_points.first()) {
        array.bytes_mut().fill(zero_point as u8);
    }
    Ok(array)
}
