//! A model with the data to run it on.

use crate::arguments::ModelArguments;

use anyhow::{Context, Result, bail};
use clap::Args;
use std::path::Path;
use tensorplan::{Array, Bindings, DType, Error, Program, Scalar, TensorType, npy};

#[derive(Debug, Args)]
pub struct InputArguments {
    /// A .npy file. Unnamed ones go to the remaining inputs in the model's order
    #[arg(long = "input", value_name = "[NAME=]FILE")]
    inputs: Vec<String>,
}

/// A program, and inputs that have been checked against it.
pub struct Case {
    pub program: Program,
    pub bindings: Bindings,
    pub inputs: Vec<Array>,
}

impl Case {
    pub fn inputs(&self) -> Vec<&Array> {
        self.inputs.iter().collect()
    }
}

impl InputArguments {
    pub fn read(&self, model: &ModelArguments) -> Result<Case> {
        let (program, bindings) = model.load()?;
        let files = model.blame(self.files(&program))?;
        let inputs = files.iter().map(npy::load).collect::<Result<Vec<_>, _>>()?;
        let bindings = program
            .bind(
                &Vec::from_iter(inputs.iter().map(Array::tensor_type)),
                bindings,
            )
            .map_err(|error| {
                let culprit = |name| {
                    program
                        .inputs()
                        .iter()
                        .position(|port| port.name == name)
                        .map(|index| files[index])
                };
                let file = if let Error::InputMismatch { name, .. } = &error {
                    culprit(name.clone())
                } else {
                    None
                };
                anyhow::Error::new(error).context(file.unwrap_or(&model.path).display().to_string())
            })?;
        Ok(Case {
            program,
            bindings,
            inputs,
        })
    }

    /// The same, with random data if no input was given.
    pub fn read_or_invent(&self, model: &ModelArguments) -> Result<Case> {
        if !self.inputs.is_empty() {
            return self.read(model);
        }
        let (program, bindings) = model.load()?;
        let mut random = fastrand::Rng::with_seed(0);
        let invent = |port: &tensorplan::Port<_>| {
            let tensor_type = port
                .tensor_type
                .specialize(&bindings)
                .context("pass --dim NAME=N or --input FILE")?;
            invent_array(&tensor_type, &mut random)
        };
        let inputs = model.blame(program.inputs().iter().map(invent).collect())?;
        Ok(Case {
            program,
            bindings,
            inputs,
        })
    }

    /// One file for each input, in the program's order.
    fn files(&self, program: &Program) -> Result<Vec<&Path>> {
        let (mut named, mut unnamed) = (Vec::new(), Vec::new());
        for argument in &self.inputs {
            // A name may itself hold `=`, and so may a path.
            let mut splits = argument
                .match_indices('=')
                .map(|(at, _)| (&argument[..at], Path::new(&argument[at + 1..])));
            let known = splits
                .clone()
                .find(|(name, _)| program.inputs().iter().any(|port| port.name == *name));
            match known.or(splits.next().filter(|_| !Path::new(argument).exists())) {
                Some(pair) => named.push(pair),
                None => unnamed.push(Path::new(argument)),
            }
        }
        let names = program.inputs().iter().map(|port| port.name.as_str());
        let free: Vec<_> = names
            .filter(|name| named.iter().all(|(taken, _)| taken != name))
            .collect();
        if unnamed.len() > free.len() {
            bail!(
                "{} files were given, but the model has {} inputs",
                self.inputs.len(),
                program.inputs().len()
            );
        }
        match program.order_inputs(named.into_iter().chain(free.into_iter().zip(unnamed))) {
            Err(error @ Error::MissingInput { .. }) => bail!("{error}; pass it with --input FILE"),
            files => Ok(files?),
        }
    }
}

/// Test data: the whole range of narrow integers, and floats from −1 to 1. Wider
/// integers are usually indices, so they are zero.
fn invent_array(
    &TensorType { dtype, ref shape }: &TensorType,
    random: &mut fastrand::Rng,
) -> Result<Array> {
    let mut array = Array::zeros(dtype, shape)?;
    for element in array.bytes_mut().chunks_exact_mut(dtype.size()) {
        let value = match dtype {
            DType::Bool => random.bool().into(),
            _ if !dtype.is_integer() => {
                Scalar::Complex(2.0 * random.f64() - 1.0, 2.0 * random.f64() - 1.0)
            }
            _ if dtype.size() <= 2 => random.i16(..).into(),
            _ => Scalar::ZERO,
        };
        element.copy_from_slice(&value.to_bytes(dtype)[..dtype.size()]);
    }
    Ok(array)
}
