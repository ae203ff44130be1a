//! The fused LSTM layers.
//!
//! The inputs have a run of four for each kind of parameter, with one for each of the input,
//! forget, cell and output gates. The gates' weights are joined, so that a step takes two
//! products.

use super::layer::{Arithmetic, Integer, Layer};
use super::recurrent::over_time;
use super::table::{Entry, FLOAT, Importer::*, REAL};
use crate::tflite::node::Node;
use crate::tflite::quantized::{Activation, Affine, Curve};
use crate::tflite::{constants, require};
use tensorplan_core::DType;
use tensorplan_graph::{Result, Tensor};

const INPUT_WEIGHTS: usize = 1;
const RECURRENT_WEIGHTS: usize = 5;
/// For each gate but the cell gate.
const PEEPHOLES: [Option<usize>; 4] = [Some(9), Some(10), None, Some(11)];
const BIASES: usize = 12;
const PROJECTION: usize = 16;
const HIDDEN: usize = 18;
const CELL: usize = 19;
const NORM_WEIGHTS: usize = 20;

/// The scales of what goes into a quantised gate's activation, and of what comes out.
const GATE_INPUT_SCALE: f32 = 1.0 / 4096.0;
const GATE_SCALE: f32 = 1.0 / 32768.0;

pub const OPERATORS: &[Entry] = &[
    Entry::new("LSTM", FLOAT, One(single_step)).note("The full kernel."),
    Entry::new("UNIDIRECTIONAL_SEQUENCE_LSTM", REAL, One(sequence))
        .note("Coupled gates, peepholes, projection and layer norm only in float."),
];

fn single_step(node: &Node<'_>) -> Result<Tensor> {
    require(!node.flag(3)?, "the basic kernel is not supported")?;
    float(node, true)
}

fn sequence(node: &Node<'_>) -> Result<Tensor> {
    require(
        !node.flag(5)?,
        "diagonal recurrent weights are not supported",
    )?;
    match node.is_quantized(0) {
        true => quantized(node, node.flag(3)?),
        false => float(node, node.flag(3)?),
    }
}

fn float(node: &Node<'_>, is_time_major: bool) -> Result<Tensor> {
    // With coupled gates there is no input gate.
    let gates = usize::from(!node.has_input(INPUT_WEIGHTS))..4;
    let joined = |first: usize| {
        constants::join(
            &gates
                .clone()
                .map(|gate| node.floats(first + gate))
                .collect::<Result<Vec<_>>>()?,
        )
    };
    let [weights, recurrent] = [
        joined(INPUT_WEIGHTS)?.transpose()?,
        joined(RECURRENT_WEIGHTS)?.transpose()?,
    ];
    let projection = node
        .optional_floats(PROJECTION)?
        .map(|matrix| matrix.transpose())
        .transpose()?;
    let activation = node.activation(0)?;
    let [cell_clip, projection_clip] =
        [node.option(1, 0.0)?, node.option(2, 0.0)?].map(Activation::clip);

    over_time(node, is_time_major, [HIDDEN, CELL], |input, states| {
        let sums = input
            .matmul(&weights)?
            .add(states[0].matmul(&recurrent)?)?
            .chunk(1, gates.len())?;
        let gate = |gate: usize, cell: &Tensor| {
            let mut sums = sums[gate - gates.start].clone();
            if let Some(peephole) = PEEPHOLES[gate].filter(|&position| node.has_input(position)) {
                sums = sums.add(cell.mul(node.floats(peephole)?)?)?;
            }
            if let Some(weights) = node.optional_floats(NORM_WEIGHTS + gate)? {
                sums = sums.layer_norm(-1, 1e-8)?.mul(weights)?;
            }
            sums.add(node.floats(BIASES + gate)?)
        };
        let kept = gate(1, &states[1])?.sigmoid()?;
        let admitted = if gates.contains(&0) {
            gate(0, &states[1])?.sigmoid()?
        } else {
            kept.neg()?.add(1)?
        };
        let candidate = activation.apply(&gate(2, &states[1])?)?;
        let cell = cell_clip.apply(&kept.mul(&states[1])?.add(admitted.mul(candidate)?)?)?;
        let mut hidden = gate(3, &cell)?.sigmoid()?.mul(activation.apply(&cell)?)?;
        if let Some(projection) = &projection {
            hidden = hidden.matmul(projection)?;
            if let Some(bias) = node.optional_floats(PROJECTION + 1)? {
                hidden = hidden.add(bias)?;
            }
            hidden = projection_clip.apply(&hidden)?;
        }
        Ok([hidden, cell])
    })
}

/// The four gates' products with one input, as one layer into Q3.12.
fn joined_layer(node: &Node<'_>, input: usize, weights: usize, has_bias: bool) -> Result<Layer> {
    let (input, output) = (node.affine(input)?, Affine::sixteen_bit(GATE_INPUT_SCALE));
    let mut multipliers = Vec::new();
    for position in weights..weights + 4 {
        let (info, gate) = (
            node.info(position)?,
            Integer::new(input, node.info(position)?, output)?,
        );
        require(
            gate.weight_zero_point == 0,
            "the weights must have the zero point 0",
        )?;
        let filters = info
            .shape
            .first()
            .map_or(0, |&filters| filters.min(info.data.len()));
        multipliers.extend(gate.multipliers.iter().cycle().take(filters));
    }
    let joined = |first: usize| {
        constants::join(
            &(first..first + 4)
                .map(|position| node.input(position).cloned())
                .collect::<Result<Vec<_>>>()?,
        )
    };
    Ok(Layer {
        weights: joined(weights)?,
        bias: has_bias.then(|| joined(BIASES)).transpose()?,
        arithmetic: Arithmetic::Integer(Integer {
            input,
            weight_zero_point: 0,
            multipliers,
            output,
        }),
    })
}

fn quantized(node: &Node<'_>, is_time_major: bool) -> Result<Tensor> {
    let mut extras = PEEPHOLES
        .into_iter()
        .flatten()
        .chain([PROJECTION])
        .chain(NORM_WEIGHTS..NORM_WEIGHTS + 4);
    require(
        node.has_input(INPUT_WEIGHTS) && !extras.any(|position| node.has_input(position)),
        "a quantised LSTM cannot have coupled gates, peepholes, projection or layer norm",
    )?;
    require(
        node.activation(0)? == Activation::Tanh,
        "a quantised LSTM's activation must be tanh",
    )?;
    let layers = [
        joined_layer(node, 0, INPUT_WEIGHTS, true)?,
        joined_layer(node, HIDDEN, RECURRENT_WEIGHTS, false)?,
    ];
    let (hidden, cell, sums) = (
        node.affine(HIDDEN)?,
        node.affine(CELL)?,
        Affine::sixteen_bit(GATE_INPUT_SCALE),
    );
    let clipped = match node.option(1, 0f32)? {
        clip if clip > 0.0 => Affine {
            bounds: [-1, 1]
                .map(|sign| sign * i32::from((f64::from(clip) / f64::from(cell.scale)) as i16)),
            ..cell
        },
        _ => cell,
    };
    // The product of a gate and another value, in the scale of a state.
    let gated = |gate: &Tensor, value: &Tensor, scale: f32, state: Affine| {
        let products = gate.cast(DType::I64)?.mul(value.cast(DType::I64)?)?;
        state.requantize(&products, GATE_SCALE * scale)
    };
    let added = |left: Tensor, right: Tensor| left.cast(DType::I32)?.add(right.cast(DType::I32)?);

    over_time(node, is_time_major, [HIDDEN, CELL], |input, states| {
        let sums = sums.saturate(&added(
            layers[0].multiply(input)?,
            layers[1].multiply(&states[0])?,
        )?)?;
        let gates = Curve::Sigmoid
            .of_int16(&sums, GATE_INPUT_SCALE)?
            .chunk(1, 4)?;
        let candidate = Curve::Tanh.of_int16(&sums.chunk(1, 4)?[2], GATE_INPUT_SCALE)?;
        let kept = gated(&gates[1], &states[1], cell.scale, cell)?;
        let next = clipped.saturate(&added(
            kept,
            gated(&gates[0], &candidate, GATE_SCALE, cell)?,
        )?)?;
        let squashed = Curve::Tanh.of_int16(&next, cell.scale.log2().round().exp2())?;
        Ok([gated(&gates[3], &squashed, GATE_SCALE, hidden)?, next])
    })
}
