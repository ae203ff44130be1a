//! Repeatable data for `bench` and `verify`, which a model can run on.

use anyhow::Result;
use fastrand::Rng;
use std::collections::HashSet;
use tensorplan::graph::ir::{Graph, Op, ValueId};
use tensorplan::{Array, Bindings, DType, Dim, Function, Scalar};

/// Floats are from −1 to 1, and narrow integers take their whole range. Masks hide
/// nothing, indices lie inside their tables, and other integers are one.
pub fn inputs(function: &Function<Dim>, bindings: &Bindings) -> Result<Vec<Array>> {
    let (mut random, mut arrays) = (Rng::with_seed(0), Vec::new());
    for (port, &value) in function.inputs.iter().zip(&function.graph.inputs) {
        let tensor_type = port.tensor_type.specialize(bindings)?;
        let (dtype, is_mask) = (tensor_type.dtype, port.name.to_lowercase().contains("mask"));
        let is_plain_integer = dtype.is_integer() && port.quantization.is_none();
        let bound = is_plain_integer
            .then(|| index_bound(&function.graph, value, bindings))
            .flatten();
        let greatest = Scalar::Real(f64::INFINITY).cast(dtype).real() as u64;
        let mut array = Array::zeros(dtype, &tensor_type.shape)?;
        for element in array.bytes_mut().chunks_exact_mut(dtype.size()) {
            let number = match bound {
                _ if is_mask && port.quantization.is_none() => Scalar::ONE,
                // The lower half leaves room for an offset that the model adds.
                Some(bound) => random
                    .u64(..=greatest.min(bound.saturating_sub(1) as u64 / 2))
                    .into(),
                None if dtype == DType::Bool => random.bool().into(),
                None if !dtype.is_integer() => {
                    Scalar::Complex(2.0 * random.f64() - 1.0, 2.0 * random.f64() - 1.0)
                }
                None if dtype.size() <= 2 => random.i16(..).into(),
                None => Scalar::ONE,
            };
            element.copy_from_slice(&number.to_bytes(dtype)[..dtype.size()]);
        }
        arrays.push(array);
    }
    Ok(arrays)
}

/// The length of the shortest axis that an input indexes, directly or after integer arithmetic.
fn index_bound(graph: &Graph<Dim>, input: ValueId, bindings: &Bindings) -> Option<usize> {
    let (mut derived, mut bounds) = (HashSet::from([input]), Vec::new());
    for node in &graph.nodes {
        match (&node.op, &node.inputs[..]) {
            (&Op::Gather { axis } | &Op::Scatter { axis, .. }, &[table, indices, ..])
                if derived.contains(&indices) =>
            {
                bounds.extend(graph.types[table.0].shape[axis].evaluate(bindings).ok());
            }
            (Op::View(_) | Op::Map(_) | Op::Paste { .. }, inputs)
                if inputs.iter().any(|value| derived.contains(value)) =>
            {
                derived.extend(
                    node.outputs
                        .iter()
                        .filter(|value| graph.types[value.0].dtype.is_integer()),
                );
            }
            _ => {}
        }
    }
    bounds.into_iter().min()
}
