//! Simple recurrent layers and SVDF, and the loop over time that they share with LSTM.

use super::layer::{Arithmetic, Integer, Layer};
use super::table::{Entry, FLOAT, INT8, Importer::*};
use crate::tflite::node::{Node, axes, fixed_axes};
use crate::tflite::quantized::{Activation, Affine};
use crate::tflite::require;
use tensorplan_core::DType;
use tensorplan_core::descriptor::Window;

use tensorplan_graph::{Result, Tensor, shape};

pub const OPERATORS: &[Entry] = &[
    Entry::new("RNN", FLOAT, One(|node| simple(node, true, 0))),
    Entry::new("SVDF", FLOAT | INT8, One(svdf))
        .note("With int8 input, the state is int8 or int16, and there is no activation."),
    Entry::new(
        "UNIDIRECTIONAL_SEQUENCE_RNN",
        FLOAT,
        One(|node| simple(node, node.flag(0)?, 1)),
    ),
];

/// Applies `step` to each time of `sequence` and to the states at these inputs, which it
/// updates. The output is the first state at each time. A matrix is one time.
pub fn over_time<const STATES: usize>(
    node: &Node<'_>,
    sequence: &Tensor,
    is_time_major: bool,
    states: [usize; STATES],
    step: impl Fn(&Tensor, &[Tensor]) -> Result<[Tensor; STATES]>,
) -> Result<Tensor> {
    let time = if is_time_major { 0 } else { 1 };
    let batch = sequence.size(if sequence.rank() == 3 { 1 - time } else { 0 })?;
    let state = |&position: &usize| node.input(position)?.reshape(shape![&batch, "_"]);
    let initial = states.iter().map(state).collect::<Result<Vec<_>>>()?;
    let (last, output) = match sequence.shape() {
        [_, _] => step(sequence, &initial).map(|last| (last.to_vec(), last[0].clone()))?,
        _ if axes::<3>(sequence, "the input")?[time as usize] == 1 => {
            let last = step(&sequence.squeeze(time)?, &initial)?;
            (last.to_vec(), last[0].unsqueeze(time)?)
        }
        _ => {
            let mut last =
                Tensor::repeat_stacking(sequence.size(time)?, &initial, |index, states| {
                    let next = step(&sequence.take(index, time)?, states)?;
                    Ok([&next[..], &next[..1]].concat())
                })?;
            let output = last.remove(STATES).move_axis(0, time)?;
            (last, output)
        }
    };
    for (position, state) in states.into_iter().zip(&last) {
        node.update(position, state)?;
    }
    Ok(output)
}

/// A float layer along the last axis. On a sequence, that is one product for all times.
pub fn project(input: &Tensor, weights: &Tensor, bias: Option<Tensor>) -> Result<Tensor> {
    let (rows, mut shape) = (
        input.reshape(shape!["_", input.size(-1)?])?,
        input.shape().to_vec(),
    );
    let layer = Layer {
        weights: weights.clone(),
        bias,
        arithmetic: Arithmetic::Float(Activation::NONE),
    };
    let results = layer.multiply(&rows)?;
    shape[input.rank() - 1] = results.size(1)?;
    results.reshape(shape)
}

fn simple(node: &Node<'_>, is_time_major: bool, activation_field: usize) -> Result<Tensor> {
    let sums = project(node.input(0)?, &node.floats(1)?, node.optional_floats(3)?)?;
    let (recurrent, activation) = (node.floats(2)?, node.activation(activation_field)?);
    over_time(node, &sums, is_time_major, [4], |sums, states| {
        Ok([activation.apply(&project(&states[0], &recurrent, None)?.add(sums)?)?])
    })
}

/// Each filter keeps its latest results, and weighs them by their age. A unit sums several
/// filters.
fn svdf(node: &Node<'_>) -> Result<Tensor> {
    let (rank, [filters, memory]) = (
        node.size_option(0, 0)?,
        fixed_axes(node.input(2)?, "the time weights")?,
    );
    require(
        filters.is_multiple_of(rank),
        "the rank does not divide the filters",
    )?;
    let features = features(node)?;

    // The state is ours to lay out, and with the times first it is an image of one row.
    let history = node
        .input(4)?
        .reshape(shape![features.size(0)?, 1, memory, filters])?;
    let latest = features.unsqueeze(1)?.unsqueeze(1)?;
    let history = Tensor::concat([&history.slice(2, 1..)?, &latest], 2)?;
    node.update(4, &history)?;

    let units = filters / rank;
    if history.dtype() != DType::I16 {
        let activation = if node.is_quantized(0) {
            Activation::NONE
        } else {
            node.activation(1)?
        };
        let mut layer = Layer::new(node, [4, 2, 3], activation)?;
        layer.weights = layer
            .weights
            .reshape([units, 1, rank, memory])?
            .transpose()?;
        return layer
            .convolve(&history, &[Window::of(1), Window::of(memory)])?
            .flatten_from(1);
    }
    let products = history
        .cast(DType::I32)?
        .mul(node.input(2)?.transpose()?.cast(DType::I32))?;
    let sums = products
        .reshape(shape!["_", memory, units, rank])?
        .sum([1, 3])?;
    let sums = node
        .input(3)
        .map_or(Ok(sums.clone()), |bias| sums.add(bias))?;
    let scale = node.affine(4)?.product_scale(node.affine(2)?.scale);
    node.result()?.requantize(&sums.cast(DType::I64)?, scale)
}

fn features(node: &Node<'_>) -> Result<Tensor> {
    if !node.is_quantized(0) {
        return project(node.input(0)?, &node.floats(1)?, None);
    }
    let (input, state) = (node.affine(0)?, node.affine(4)?);
    let output = Affine {
        zero_point: 0,
        ..state
    };
    let arithmetic = Arithmetic::Integer(Integer::new(input, node.info(1)?, output)?);
    let layer = Layer {
        weights: node.input(1)?.clone(),
        bias: None,
        arithmetic,
    };
    // TensorFlow Lite Micro saturates before it adds the zero point, so the sum may wrap.
    layer.multiply(node.input(0)?)?.add(state.zero_point)
}
