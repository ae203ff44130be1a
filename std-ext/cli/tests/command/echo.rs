//! Models that give their inputs back, so that a test sees what the command read.
//! `scripts/input_samples.py` writes the samples.

use crate::folder::Folder;
use std::fs;
use tensorplan::core::plan::Quantization;
use tensorplan::{Array, DType, Dim, Program, npy, npz};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/command/samples");

/// A folder with the samples, and a model whose inputs are `x`, `y` and so on.
pub struct Echo(pub Folder);

impl Echo {
    pub fn new() -> Self {
        let folder = Folder::new();
        for file in fs::read_dir(SAMPLES).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), folder.0.path().join(file.file_name())).unwrap();
        }
        Self(folder)
    }

    /// Makes the model. Types are written as `f32[batch,3]`, with spaces between them, and
    /// `i8[3]0.5,-1` has a scale and a zero point.
    pub fn takes(&self, types: &str) -> &Self {
        let mut quantizations = Vec::new();
        let program = Program::trace(|program| {
            for (name, text) in ["x", "y"].into_iter().zip(types.split(' ')) {
                let [dtype, shape, quantization] = text.split(['[', ']']).collect::<Vec<_>>()[..]
                else {
                    panic!("{text} is not a type");
                };
                let dtype = DType::ALL
                    .into_iter()
                    .find(|each| each.name() == dtype)
                    .unwrap();
                let sizes = shape
                    .split_terminator(',')
                    .map(|size| size.parse::<usize>().map_or(Dim::from(size), Dim::from));
                let input = program.input(name, dtype, Vec::from_iter(sizes))?;
                program.output(name, &input);
                quantizations.push(quantization.split_once(',').map(|(scale, zero_point)| {
                    Quantization {
                        scale: scale.parse().unwrap(),
                        zero_point: zero_point.parse().unwrap(),
                    }
                }));
            }
            Ok(())
        });
        let mut function = program.unwrap().function().clone();
        for (index, quantization) in quantizations.into_iter().enumerate() {
            function.inputs[index].quantization = quantization;
            function.outputs[index].quantization = quantization;
        }
        Program::from(function)
            .save(self.0.0.path().join("echo.tpp"))
            .unwrap();
        self
    }

    /// Writes `text.csv`.
    pub fn given(&self, text: &str) -> &Self {
        self.0.write("text.csv", text.as_bytes());
        self
    }

    /// The first input, after `--input` and these arguments.
    pub fn read(&self, arguments: &str) -> Array {
        self.0.succeeds(&format!(
            "run echo.tpp --threads 1 --output-dir out --input {arguments}"
        ));
        self.output(0)
    }

    pub fn output(&self, index: usize) -> Array {
        npy::decode(&self.0.read(&format!("out/output_{index}.npy"))).unwrap()
    }

    pub fn values(&self, arguments: &str) -> Vec<f64> {
        reals(&self.read(arguments))
    }

    /// The first input is the sample's expected array of this name, but for rounding to `f32`.
    pub fn reads(&self, arguments: &str, name: &str) -> &Self {
        self.reads_within(arguments, name, 0.0)
    }

    pub fn reads_within(&self, arguments: &str, name: &str, tolerance: f64) -> &Self {
        let (got, expected) = (self.values(arguments), expected(name));
        let is_close = |(got, expected): (&f64, &f64)| {
            (got - expected).abs() <= tolerance + 1e-7 * expected.abs()
        };
        assert!(
            got.len() == expected.len() && got.iter().zip(&expected).all(is_close),
            "{arguments}: {got:?} is not {expected:?}"
        );
        self
    }

    pub fn refuses(&self, arguments: &str, parts: &[&str]) -> &Self {
        self.0.fails(
            &format!("run echo.tpp --output-dir refused --input {arguments}"),
            parts,
        );
        self
    }

    /// What it says on standard error while it succeeds.
    pub fn notes(&self, arguments: &str) -> String {
        let outcome = self.0.call(&format!("run echo.tpp --input {arguments}"));
        assert_eq!(outcome.status, 0, "{}", outcome.stderr);
        outcome.stderr
    }
}

pub fn reals(array: &Array) -> Vec<f64> {
    array.scalars().map(|value| value.real()).collect()
}

pub fn expected(name: &str) -> Vec<f64> {
    reals(&npz::load(format!("{SAMPLES}/expected.npz")).unwrap()[name])
}
