//! Functions that can be traced again, for shapes and values that one graph cannot serve.

use crate::ir::{Graph, TensorType};
use crate::tensor::trace;
use crate::{Bindings, Dim, Error, Function, Port, Reader, Result, RunSegment, Segment, Tensor};
use std::fmt;
use std::sync::Arc;

type Trace = dyn Fn(&[Tensor], &Reader<'_>) -> Result<Vec<Tensor>> + Send + Sync;

/// The code that a function was traced from.
#[derive(Clone)]
pub struct Recipe {
    trace: Arc<Trace>,
    /// Why no one graph serves all inputs, if none does.
    obstacle: Option<String>,
}

impl Function<Dim> {
    /// The function that `recipe` computes, from its inputs to its outputs.
    ///
    /// It is traced once with open sizes, if it can be. Otherwise, or if it reads the inputs'
    /// data, it is traced anew for the shapes and values that each run meets, and `outputs` keep
    /// the types that they are declared with. It must record the same for the same answers.
    pub fn from_recipe(
        inputs: Vec<Port<Dim>>,
        mut outputs: Vec<Port<Dim>>,
        recipe: impl Fn(&[Tensor], &Reader<'_>) -> Result<Vec<Tensor>> + Send + Sync + 'static,
    ) -> Result<Self> {
        [&inputs, &outputs]
            .into_iter()
            .try_for_each(|ports| crate::function::expect_distinct(ports))?;
        let parameters = placeholders(inputs.iter().map(|port| Ok(port.tensor_type.clone())))?;
        let is_open = parameters.iter().any(|input| input.fixed_shape().is_err());
        let reader = Reader::new(&parameters, None);
        let (graph, obstacle) = match recipe(&parameters, &reader) {
            Ok(results) => {
                expect_count(&outputs, &results)?;
                outputs
                    .iter_mut()
                    .zip(&results)
                    .for_each(|(port, result)| port.tensor_type = result.tensor_type().clone());
                (trace::closed(&parameters, &results)?, None)
            }
            Err(error) if error.needs_data() || is_open && error.concerns_shapes() => {
                (Graph::empty(), Some(error.to_string()))
            }
            Err(error) => return Err(error),
        };
        Ok(Self {
            assumptions: reader.into_assumptions(),
            recipe: Some(Recipe {
                trace: Arc::new(recipe),
                obstacle,
            }),
            ..Self::new(inputs, outputs, graph)
        })
    }

    /// Why the function has no graph of its own, if it is traced anew for each shape or value.
    pub fn obstacle(&self) -> Option<&str> {
        self.recipe.as_ref()?.obstacle.as_deref()
    }

    /// Has `run` run each segment whose result decides a shape, and gives the last segment.
    pub fn last_segment(&self, bindings: &Bindings, run: RunSegment<'_>) -> Result<Segment> {
        let mut bindings = bindings.clone();
        for (name, graph) in &self.sizes {
            let answer = run(Segment {
                function: graph.specialize(&bindings)?.into(),
                carried: Vec::new(),
            })?;
            let size = answer
                .as_slice::<i64>()?
                .first()
                .and_then(|&size| size.try_into().ok());
            let size = size.ok_or_else(|| Error::InvalidDimension {
                size: name.as_str().into(),
            })?;
            if bindings.insert(name.clone(), size).is_some() {
                return Err(Error::DuplicateName { name: name.clone() });
            }
        }
        self.segment_for(&bindings, Some(run))
    }

    /// The function's own graph if it serves these sizes, and else the recipe's last segment.
    pub(crate) fn segment_for(
        &self,
        bindings: &Bindings,
        run: Option<RunSegment<'_>>,
    ) -> Result<Segment> {
        let bindings = &self.with_default_sizes(bindings);
        let whole = |function| Segment {
            function,
            carried: Vec::new(),
        };
        let Some(recipe) = &self.recipe else {
            return self.substitute(bindings).map(whole);
        };
        // If the sizes are wrong, tracing again also finds which of the source's nodes refuses them.
        let own = recipe
            .obstacle
            .is_none()
            .then(|| self.substitute(bindings).ok())
            .flatten();
        match own.filter(|function| function.check().is_ok()) {
            Some(function) => Ok(whole(function)),
            None => self.retrace(recipe, bindings, run),
        }
    }

    fn retrace(
        &self,
        recipe: &Recipe,
        bindings: &Bindings,
        run: Option<RunSegment<'_>>,
    ) -> Result<Segment> {
        let fixed = |port: &Port<Dim>| {
            let TensorType { dtype, shape } = port.tensor_type.specialize(bindings)?;
            Ok(TensorType {
                dtype,
                shape: shape.into_iter().map(Dim::from).collect(),
            })
        };
        let inputs = placeholders(self.inputs.iter().map(fixed))?;
        let reader = Reader::new(&inputs, run);
        let results = (recipe.trace)(&inputs, &reader)?;
        expect_count(&self.outputs, &results)?;

        let mut segment = reader.last_segment(&results)?;
        let Function {
            inputs, outputs, ..
        } = &mut segment.function;
        for (port, declared) in inputs
            .iter_mut()
            .zip(&self.inputs)
            .chain(outputs.iter_mut().zip(&self.outputs))
        {
            (port.name, port.quantization) = (declared.name.clone(), declared.quantization);
        }
        Ok(segment)
    }
}

fn placeholders(types: impl Iterator<Item = Result<TensorType<Dim>>>) -> Result<Vec<Tensor>> {
    types
        .map(|tensor_type| Tensor::placeholder(tensor_type?))
        .collect()
}

fn expect_count(outputs: &[Port<Dim>], results: &[Tensor]) -> Result<()> {
    let (declared, given) = (outputs.len(), results.len());
    match declared == given {
        true => Ok(()),
        false => Err(Error::Refused(format!(
            "{declared} outputs are declared, but {given} are computed"
        ))),
    }
}

impl PartialEq for Recipe {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.trace, &other.trace)
    }
}

impl fmt::Debug for Recipe {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Recipe")
            .field("obstacle", &self.obstacle)
            .finish_non_exhaustive()
    }
}
