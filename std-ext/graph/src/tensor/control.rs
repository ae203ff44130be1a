//! Branches, loops and marked regions inside a program.

use super::record::next_serial;
use super::{Tensor, trace};
use crate::error::During;
use crate::ir::{Graph, Op, TensorType};
use crate::{Dim, Result};
use std::sync::Arc;
use tensorplan_core::{DType, ErrorKind};

/// A closure, traced.
struct Body {
    graph: Arc<Graph<Dim>>,
    captures: Vec<Tensor>,
    results: Vec<Tensor>,
}

impl Body {
    fn trace(like: &[Tensor], body: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>) -> Result<Self> {
        let first_serial = next_serial();
        let parameters = like
            .iter()
            .map(|tensor| Tensor::placeholder(tensor.tensor_type().clone()));
        let parameters = parameters.collect::<Result<Vec<_>>>()?;
        let results = body(&parameters)?;
        let (graph, captures) = trace::capturing(&parameters, &results, first_serial)?;
        Ok(Self {
            graph: graph.into(),
            captures,
            results,
        })
    }

    /// The types of the results, which must be those of `expected`.
    fn result_types(
        &self,
        operation: &'static str,
        expected: &[Tensor],
    ) -> Result<Vec<TensorType<Dim>>> {
        ErrorKind::expect_size("number of results", expected.len(), self.results.len())
            .during(operation)?;
        for (result, expected) in self.results.iter().zip(expected) {
            result.expect_type(operation, expected.tensor_type())?;
        }
        Ok(expected
            .iter()
            .map(|tensor| tensor.tensor_type().clone())
            .collect())
    }
}

fn expect_condition(operation: &'static str, condition: &Tensor) -> Result<()> {
    condition.expect_type(
        operation,
        &TensorType {
            dtype: DType::Bool,
            shape: Vec::new(),
        },
    )
}

impl Tensor {
    /// The results of `then` if this boolean scalar is true, else those of `otherwise`.
    /// Only the branch that is taken runs.
    pub fn branch(
        &self,
        then: impl FnOnce() -> Result<Vec<Self>>,
        otherwise: impl FnOnce() -> Result<Vec<Self>>,
    ) -> Result<Vec<Self>> {
        expect_condition("if", self)?;
        let (then, otherwise) = (
            Body::trace(&[], |_| then())?,
            Body::trace(&[], |_| otherwise())?,
        );
        let types = otherwise.result_types("if", &then.results)?;
        let inputs = [vec![self.clone()], then.captures, otherwise.captures].concat();
        Self::apply_many(
            Op::If {
                then: then.graph,
                otherwise: otherwise.graph,
            },
            inputs,
            types,
        )
    }

    /// The result of `region`, which must compile to one kernel. If any tensor that is made
    /// inside it would have to be stored, compiling fails with `FusionFailed`.
    pub fn fused(region: impl FnOnce() -> Result<Self>) -> Result<Self> {
        let first_serial = next_serial();
        let result = region()?;
        trace::mark_must_fuse(&result, first_serial);
        Ok(result)
    }

    /// Applies `body` a number of times, to the `i64` number of the step and the carried values.
    /// It gives the next carried values and then any others, which are stacked along a new first
    /// axis. The result is the last carried values, and then those stacks.
    pub fn repeat_stacking(
        steps: impl Into<Dim>,
        initial: &[Self],
        body: impl Fn(&Self, &[Self]) -> Result<Vec<Self>>,
    ) -> Result<Vec<Self>> {
        let (steps, count) = (steps.into(), initial.len());
        let mut start = [&[Self::zeros(DType::I64, [0; 0])?], initial].concat();
        // The stacks must exist before the loop, so a first trace finds their types.
        let trial = Body::trace(&start, |carried| body(&carried[0], &carried[1..]))?;
        for result in trial.results.iter().skip(count) {
            start.push(Self::zeros(
                result.dtype(),
                [&steps].into_iter().chain(result.shape()),
            )?);
        }
        let end = Self::from_size(&steps, DType::I64)?;
        let bound = steps
            .fixed()
            .and_then(|steps| steps.try_into().ok())
            .unwrap_or(u32::MAX);
        let advance = |carried: &[Self]| {
            let (step, mut results) = (&carried[0], body(&carried[0], &carried[1..=count])?);
            for (result, stack) in results.iter_mut().skip(count).zip(&carried[1 + count..]) {
                *result = stack.scatter(step, result.unsqueeze(0)?, 0)?;
            }
            Ok([vec![step.add(step.literal(1)?)?], results].concat())
        };
        Ok(
            Self::repeat_while(&start, bound, |carried| carried[0].less(&end), advance)?
                .split_off(1),
        )
    }

    /// Starts from `initial` and applies `body` while `condition` gives true. A run
    /// fails if that takes more than `bound` iterations.
    pub fn repeat_while(
        initial: &[Self],
        bound: u32,
        condition: impl FnOnce(&[Self]) -> Result<Self>,
        body: impl FnOnce(&[Self]) -> Result<Vec<Self>>,
    ) -> Result<Vec<Self>> {
        let condition = Body::trace(initial, |carried| Ok(vec![condition(carried)?]))?;
        expect_condition("while", &condition.results[0])?;
        let body = Body::trace(initial, body)?;
        let types = body.result_types("while", initial)?;
        let inputs = [initial, &condition.captures, &body.captures].concat();
        Self::apply_many(
            Op::While {
                condition: condition.graph,
                body: body.graph,
                bound,
            },
            inputs,
            types,
        )
    }
}
