//! Recurrent layers. The inputs' part of every step is one product before the loop.

use super::activations::{hard_sigmoid, softsign, thresholded};
use super::indexing::reversed_prefixes;
use super::prelude::*;
use super::quantized_products::dynamic_matmul;

pub const OPERATORS: &[Operator] = &[
    many("GRU", |node| layer(node, Kind::Gru)),
    many("LSTM", |node| layer(node, Kind::Lstm)),
    many("RNN", |node| layer(node, Kind::Plain)),
    many("com.microsoft.DynamicQuantizeLSTM", |node| {
        layer(node, Kind::QuantizedLstm)
    }),
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Gru,
    Lstm,
    QuantizedLstm,
}

impl Kind {
    /// The number of gates, the number of states, and the default activations.
    fn traits(self) -> (usize, usize, &'static [&'static str]) {
        match self {
            Self::Plain => (1, 1, &["tanh"]),
            Self::Gru => (3, 1, &["sigmoid", "tanh"]),
            Self::Lstm | Self::QuantizedLstm => (4, 2, &["sigmoid", "tanh", "tanh"]),
        }
    }
}

pub type Activation = Box<dyn Fn(&Tensor) -> Result<Tensor>>;

/// An activation by name. It takes as many of the alphas and betas as it needs.
pub fn activation(
    name: &str,
    alphas: &mut impl Iterator<Item = f32>,
    betas: &mut impl Iterator<Item = f32>,
) -> Result<Activation> {
    let mut alpha = |default| f64::from(alphas.next().unwrap_or(default));
    let mut beta = |default| f64::from(betas.next().unwrap_or(default));
    let with = |[alpha, beta]: [f64; 2],
                apply: fn(&Tensor, f64, f64) -> Result<Tensor>|
     -> Activation { Box::new(move |x| apply(x, alpha, beta)) };
    Ok(match name.to_ascii_lowercase().as_str() {
        "relu" => Box::new(Tensor::relu),
        "tanh" => Box::new(Tensor::tanh),
        "sigmoid" => Box::new(Tensor::sigmoid),
        "softsign" => Box::new(softsign),
        "softplus" => Box::new(Tensor::softplus),
        "affine" => with([alpha(1.0), beta(0.0)], |x, alpha, beta| {
            x.mul(alpha)?.add(beta)
        }),
        "scaledtanh" => with([alpha(1.0), beta(1.0)], |x, alpha, beta| {
            x.mul(beta)?.tanh()?.mul(alpha)
        }),
        "hardsigmoid" => with([alpha(0.2), beta(0.5)], hard_sigmoid),
        "leakyrelu" => with([alpha(0.01), 0.0], |x, alpha, _| x.leaky_relu(alpha)),
        "thresholdedrelu" => with([alpha(1.0), 0.0], |x, alpha, _| thresholded(x, alpha)),
        "elu" => with([alpha(1.0), 0.0], |x, alpha, _| x.elu(alpha)),
        _ => return refuse(format!("the activation {name:?} is not supported")),
    })
}

fn activations(node: &Node, defaults: &[&str], directions: usize) -> Result<Vec<Activation>> {
    let names: Vec<String> = match node.attribute("activations", AttributeKind::Texts) {
        Some(given) => given
            .texts
            .iter()
            .map(|name| String::from_utf8_lossy(name).into())
            .collect(),
        None => defaults
            .repeat(directions)
            .into_iter()
            .map(String::from)
            .collect(),
    };
    require(
        names.len() >= defaults.len() * directions,
        "there are too few activations",
    )?;
    let [mut alphas, mut betas] = ["activation_alpha", "activation_beta"]
        .map(|name| node.floats(name).unwrap_or_default().iter().copied());
    names
        .iter()
        .map(|name| activation(name, &mut alphas, &mut betas))
        .collect()
}

fn layer(node: &Node, kind: Kind) -> Result<Vec<Tensor>> {
    let directions: &[bool] = node.choice(
        "direction",
        &[
            ("forward", &[false][..]),
            ("reverse", &[true]),
            ("bidirectional", &[false, true]),
        ],
    )?;
    let (_, states, defaults) = kind.traits();
    let activations = activations(node, defaults, directions.len())?;
    let is_batch_first = node.flag("layout", false);
    let swapped = |tensor: Tensor| {
        if is_batch_first {
            tensor.swap_axes(0, 1)
        } else {
            Ok(tensor)
        }
    };
    let input = swapped(node.input(0)?)?;
    let [steps, batch, _] = sizes(&input, "the input")?;
    let [count, _, width] = sizes(&node.input(2)?, "the recurrent weights")?;
    let width = if kind == Kind::QuantizedLstm {
        width / 4
    } else {
        width
    };
    require(
        count.require_fixed("a recurrent layer")? == directions.len(),
        "the weights are for another number of directions",
    )?;

    let (wide, lengths) = (
        input.dtype().computed(),
        node.optional(4)?
            .map(|lengths| lengths.cast(DType::I64))
            .transpose()?,
    );
    let mut outputs = vec![Vec::new(); states + usize::from(node.wants(0))];
    for (direction, (&is_reversed, activations)) in
        (0..).zip(directions.iter().zip(activations.chunks(defaults.len())))
    {
        let turned = |sequence: Tensor| match &lengths {
            _ if !is_reversed => Ok(sequence),
            Some(lengths) => reversed_prefixes(&sequence, lengths, 0, 1),
            None => sequence.flip(0),
        };
        let initial = (5..5 + states).map(|position| match node.optional(position)? {
            Some(state) => swapped(state)?.select(0, direction)?.cast(wide),
            None => Tensor::zeros(wide, [&batch, &width]),
        });
        let cell = Cell {
            node,
            kind,
            direction,
            activations,
        };
        let projected = turned(cell.project(&input.cast(wide)?)?)?;
        let mut results = Tensor::repeat_stacking(
            &steps,
            &initial.collect::<Result<Vec<_>>>()?,
            |step, old| {
                let mut new = cell.step(&projected.take(step, 0)?, old)?;
                new.extend(node.wants(0).then(|| new[0].clone()));
                let Some(lengths) = &lengths else {
                    return Ok(new);
                };
                // A sequence that has ended keeps its states, and gives zeros.
                let (is_running, zero) = (
                    step.less(lengths)?.unsqueeze(1)?,
                    Tensor::zeros(wide, [0; 0])?,
                );
                new.iter()
                    .zip(old.iter().chain([&zero]))
                    .map(|(new, old)| is_running.where_(new, old))
                    .collect()
            },
        )?;
        if let Some(sequence) = results.get_mut(states) {
            *sequence = turned(sequence.clone())?;
        }
        outputs
            .iter_mut()
            .zip(results)
            .for_each(|(all, result)| all.push(result));
    }

    let sequence = match outputs.get(states) {
        Some(sequences) if is_batch_first => Tensor::stack(sequences, 2)?.swap_axes(0, 1),
        Some(sequences) => Tensor::stack(sequences, 1),
        None => Ok(input.clone()),
    };
    let last = outputs[..states]
        .iter()
        .map(|states| swapped(Tensor::stack(states, 0)?));
    [sequence]
        .into_iter()
        .chain(last)
        .map(|output| output?.cast(input.dtype()))
        .collect()
}

/// One direction of a layer.
struct Cell<'a> {
    node: &'a Node<'a>,
    kind: Kind,
    direction: isize,
    activations: &'a [Activation],
}

impl Cell<'_> {
    /// This direction's part of an input, in equal pieces along its first axis.
    fn parameter(&self, position: usize, pieces: usize) -> Result<Option<Vec<Tensor>>> {
        let own = |all: Tensor| {
            all.select(0, self.direction)?
                .cast(all.dtype().computed())?
                .chunk(0, pieces)
        };
        self.node.optional(position)?.map(own).transpose()
    }

    /// The product with the weights in input 1 or 2.
    fn multiply(&self, rows: &Tensor, position: usize) -> Result<Tensor> {
        let own = |position| self.node.input(position)?.select(0, self.direction);
        match self.kind {
            Kind::QuantizedLstm => dynamic_matmul(
                rows,
                &own(position)?,
                own(6 + 2 * position)?,
                Some(own(7 + 2 * position)?),
            ),
            _ => rows.matmul(&own(position)?.cast(rows.dtype())?.transpose()?),
        }
    }

    /// The inputs' part of every step, with the biases that can be added ahead.
    fn project(&self, inputs: &Tensor) -> Result<Tensor> {
        let bias = self.parameter(3, 2)?.map(|biases| {
            if self.resets_last() {
                Ok(biases[0].clone())
            } else {
                biases[0].add(&biases[1])
            }
        });
        plus(self.multiply(inputs, 1)?, bias.transpose()?)
    }

    fn resets_last(&self) -> bool {
        self.kind == Kind::Gru && self.node.flag("linear_before_reset", false)
    }

    fn activate(&self, activation: usize, sums: Tensor) -> Result<Tensor> {
        match self.node.float("clip", f32::INFINITY) {
            f64::INFINITY => self.activations[activation](&sums),
            limit => self.activations[activation](&sums.clamp(-limit, limit)?),
        }
    }

    fn step(&self, projected: &Tensor, states: &[Tensor]) -> Result<Vec<Tensor>> {
        let (hidden, gates) = (&states[0], self.kind.traits().0);
        if self.kind == Kind::Gru {
            return Ok(vec![self.gated_step(&projected.chunk(1, gates)?, hidden)?]);
        }
        let sums = self.multiply(hidden, 2)?.add(projected)?.chunk(1, gates)?;
        let Some(memory) = states.get(1) else {
            return Ok(vec![self.activate(0, sums[0].clone())?]);
        };
        // The gates are input, output, forget and cell.
        let peepholes = self.parameter(7, 3)?;
        let gate = |gate: usize, memory: &Tensor| {
            self.activate(
                0,
                plus(
                    sums[gate].clone(),
                    peepholes
                        .as_ref()
                        .map(|peepholes| memory.mul(&peepholes[gate]))
                        .transpose()?,
                )?,
            )
        };
        let entering = gate(0, memory)?;
        let staying = if self.node.flag("input_forget", false) {
            1.0 - &entering
        } else {
            gate(2, memory)
        };
        let memory = staying?
            .mul(memory)?
            .add(entering.mul(self.activate(1, sums[3].clone())))?;
        Ok(vec![
            gate(1, &memory)?.mul(self.activations[2](&memory))?,
            memory,
        ])
    }

    /// The gates are update, reset and candidate.
    fn gated_step(&self, projected: &[Tensor], hidden: &Tensor) -> Result<Tensor> {
        let gate = |gate: usize, recurrent: &Tensor| {
            self.activate(gate / 2, projected[gate].add(recurrent)?)
        };
        let (update, candidate) = if self.resets_last() {
            let recurrent = plus(
                self.multiply(hidden, 2)?,
                self.parameter(3, 2)?.map(|biases| biases[1].clone()),
            )?
            .chunk(1, 3)?;
            (
                gate(0, &recurrent[0])?,
                gate(2, &gate(1, &recurrent[1])?.mul(&recurrent[2])?)?,
            )
        } else {
            let weights = self.parameter(2, 3)?.ok_or_else(|| missing_input(2))?;
            let from =
                |own: usize, rows: &Tensor| gate(own, &rows.matmul(&weights[own].transpose()?)?);
            (from(0, hidden)?, from(2, &from(1, hidden)?.mul(hidden)?)?)
        };
        (1.0 - &update)?.mul(candidate)?.add(update.mul(hidden))
    }
}
