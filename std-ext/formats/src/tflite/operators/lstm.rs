//! The fused LSTM layers.
//!
//! The inputs have a run of four for each kind of parameter, with one for each of the input,
//! forget, cell and output gates. The gates' weights are joined, so that each input takes one
//! product.

use super::layer::{Arithmetic, Integer, Layer};
use super::recurrent::{over_time, project};
use super::table::{Entry, FLOAT, Importer::*, REAL};
use crate::tflite::node::Node;
use crate::tflite::quantized::{Activation, Affine, Curve, Numbers};
use crate::tflite::{constants, require};
use tensorplan_core::descriptor::Combination;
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
    // A layer norm comes before the bias.
    let is_normalized = node.has_input(NORM_WEIGHTS + 1);
    let bias = (!is_normalized).then(|| joined(BIASES)).transpose()?;
    let from_input = project(node.input(0)?, &joined(INPUT_WEIGHTS)?, bias)?;
    let (recurrent, projection) = (
        joined(RECURRENT_WEIGHTS)?,
        node.optional_floats(PROJECTION)?,
    );
    let activation = node.activation(0)?;
    let [cell_clip, projection_clip] =
        [node.option(1, 0.0)?, node.option(2, 0.0)?].map(Activation::clip);

    over_time(
        node,
        &from_input,
        is_time_major,
        [HIDDEN, CELL],
        |from_input, states| {
            let sums = project(&states[0], &recurrent, None)?
                .add(from_input)?
                .chunk(1, gates.len())?;
            let gate = |gate: usize, cell: &Tensor| {
                let mut sums = sums[gate - gates.start].clone();
                if let Some(peephole) = PEEPHOLES[gate].filter(|&position| node.has_input(position))
                {
                    sums = sums.add(cell.mul(node.floats(peephole)?)?)?;
                }
                if is_normalized {
                    sums = sums
                        .layer_norm(-1, 1e-8)?
                        .mul(node.floats(NORM_WEIGHTS + gate))?
                        .add(node.floats(BIASES + gate))?;
                }
                Result::<_>::Ok(sums)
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
                let bias = node.optional_floats(PROJECTION + 1)?;
                hidden = projection_clip.apply(&project(&hidden, projection, bias)?)?;
            }
            Ok([hidden, cell])
        },
    )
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
    let gate = |elements: &Tensor| Numbers {
        elements: elements.clone(),
        affine: Affine::sixteen_bit(GATE_SCALE),
    };
    // With a bit of fraction, halving the terms loses nothing.
    let add = |left, right, affine: Affine, output| {
        let [left, right] = [left, right].map(|elements| Numbers { elements, affine });
        left.linear(Combination::Sum, &right, 1, output)
    };

    over_time(
        node,
        node.input(0)?,
        is_time_major,
        [HIDDEN, CELL],
        |input, states| {
            let sums = add(
                layers[0].multiply(input)?,
                layers[1].multiply(&states[0])?,
                sums,
                sums,
            )?;
            let gates = Curve::Sigmoid
                .of_int16(&sums, GATE_INPUT_SCALE)?
                .chunk(1, 4)?;
            let candidate = Curve::Tanh.of_int16(&sums.chunk(1, 4)?[2], GATE_INPUT_SCALE)?;
            let kept = gate(&gates[1]).times(
                &Numbers {
                    elements: states[1].clone(),
                    affine: cell,
                },
                cell,
            )?;
            let next = add(
                kept,
                gate(&gates[0]).times(&gate(&candidate), cell)?,
                cell,
                clipped,
            )?;
            let squashed = Curve::Tanh.of_int16(&next, cell.scale.log2().round().exp2())?;
            Ok([gate(&gates[3]).times(&gate(&squashed), hidden)?, next])
        },
    )
}
