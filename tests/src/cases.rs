//! Models with their inputs, and the outputs that another runtime gave.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};
use tensorplan::{Array, Program, npy, npz};

/// A folder with a model, the arrays of one run, and a `case.json`.
pub struct Case {
    pub name: String,
    pub folder: PathBuf,
}

/// A program with what it must give, on each call from its initial state.
pub struct Expectation {
    pub name: String,
    pub program: tensorplan::Result<Program>,
    pub calls: Vec<Call>,
    /// Absolute and relative.
    pub tolerance: [f64; 2],
}

pub struct Call {
    pub inputs: Vec<Array>,
    pub outputs: Vec<Array>,
}

/// The root of the repository.
pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The folder that holds `corpus/`, if `TENSORPLAN_TEST_DATA` names one.
pub fn test_data() -> Option<PathBuf> {
    env::var_os("TENSORPLAN_TEST_DATA").map(|folder| root().join(folder))
}

/// The TFLite cases that ship with the project.
pub fn fixtures() -> Vec<Case> {
    ["models", "tests/fixtures"]
        .iter()
        .flat_map(|folder| cases_in(&root().join(folder), "model.tflite"))
        .collect()
}

/// The TFLite cases of the external corpus; none without it.
pub fn corpus() -> Vec<Case> {
    corpus_of("model.tflite")
}

/// Its ONNX cases.
pub fn onnx_corpus() -> Vec<Case> {
    corpus_of("model.onnx")
}

fn corpus_of(model: &str) -> Vec<Case> {
    test_data().map_or(Vec::new(), |folder| cases_in(&folder.join("corpus"), model))
}

pub fn digits() -> Case {
    Case {
        name: "digits".into(),
        folder: root().join("models/digits"),
    }
}

fn cases_in(folder: &Path, model: &str) -> Vec<Case> {
    let entries = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut folders: Vec<_> = entries
        .filter(|folder| folder.join(model).exists())
        .collect();
    folders.sort();
    folders
        .into_iter()
        .map(|folder| Case {
            name: folder.file_name().unwrap().to_str().unwrap().into(),
            folder,
        })
        .collect()
}

impl Case {
    pub fn model(&self) -> PathBuf {
        let models = ["model.tflite", "model.onnx"].map(|name| self.folder.join(name));
        models.into_iter().find(|model| model.exists()).unwrap()
    }

    pub fn program(&self) -> tensorplan::Result<Program> {
        Program::load(self.model())
    }

    pub fn inputs(&self) -> Vec<Array> {
        self.arrays("input")
    }

    pub fn outputs(&self) -> Vec<Array> {
        self.arrays("output")
    }

    pub fn expectation(&self) -> Expectation {
        let text = fs::read(self.folder.join("case.json")).unwrap();
        let facts: serde_json::Value = serde_json::from_slice(&text).unwrap();
        Expectation {
            name: self.name.clone(),
            program: self.program(),
            calls: vec![Call {
                inputs: self.inputs(),
                outputs: self.outputs(),
            }],
            tolerance: ["atol", "rtol"].map(|key| facts[key].as_f64().unwrap()),
        }
    }

    fn arrays(&self, stem: &str) -> Vec<Array> {
        let paths = (0..).map(|index| self.folder.join(format!("{stem}_{index}.npy")));
        paths
            .take_while(|path| path.exists())
            .map(|path| npy::load(path).unwrap())
            .collect()
    }
}

/// Many small TFLite models in one file, as `scripts/tflite_oracles.py` describes.
pub struct Archive(BTreeMap<String, Array>);

impl Archive {
    /// The fixture of this name. `TENSORPLAN_TEST_ARCHIVES` may name a folder of larger ones.
    pub fn named(name: &str) -> Self {
        let folders = [
            env::var_os("TENSORPLAN_TEST_ARCHIVES").map(PathBuf::from),
            Some(root().join("tests/fixtures")),
        ];
        let mut paths = folders
            .into_iter()
            .flatten()
            .map(|folder| folder.join(name).with_extension("npz"));
        Self(npz::load(paths.find(|path| path.exists()).unwrap()).unwrap())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().filter_map(|key| key.strip_suffix("/model"))
    }

    /// The first name that starts like this.
    pub fn find(&self, start: &str) -> &str {
        self.names().find(|name| name.starts_with(start)).unwrap()
    }

    pub fn model(&self, name: &str) -> &[u8] {
        self.0[&format!("{name}/model")].bytes()
    }

    pub fn expectation(&self, name: &str) -> Expectation {
        let arrays = |call: usize, role: &str| -> Vec<Array> {
            (0..)
                .map_while(|index| {
                    self.0
                        .get(&format!("{name}/{call}/{role}_{index}"))
                        .cloned()
                })
                .collect()
        };
        let calls = (0..).map(|call| Call {
            inputs: arrays(call, "input"),
            outputs: arrays(call, "output"),
        });
        let tolerance = self.0[&format!("{name}/tolerance")].as_slice();
        Expectation {
            name: name.to_owned(),
            program: Program::from_bytes(self.model(name)),
            calls: calls.take_while(|call| !call.outputs.is_empty()).collect(),
            tolerance: tolerance.unwrap().try_into().unwrap(),
        }
    }

    pub fn expectations(&self) -> impl Iterator<Item = Expectation> {
        self.names().map(|name| self.expectation(name))
    }
}

impl Expectation {
    /// Says how the outputs of a call differ from the expected ones, if they do.
    pub fn compare(&self, call: &Call, outputs: &[Array]) -> Result<(), String> {
        assert_eq!(outputs.len(), call.outputs.len(), "{}", self.name);
        for (output, (got, expected)) in outputs.iter().zip(&call.outputs).enumerate() {
            if got.tensor_type() != expected.tensor_type() {
                return Err(format!(
                    "output {output} is {}, not {}",
                    got.tensor_type(),
                    expected.tensor_type()
                ));
            }
            let [absolute, relative] = self.tolerance;
            let pairs = got
                .scalars()
                .zip(expected.scalars())
                .map(|(got, expected)| [got.real(), expected.real()]);
            let is_near = |[got, expected]: [f64; 2]| {
                got == expected || (got - expected).abs() <= absolute + relative * expected.abs()
            };
            let mut wrong = pairs.enumerate().filter(|&(_, pair)| !is_near(pair));
            if let Some((index, [got, expected])) = wrong.next() {
                let more = wrong.count();
                return Err(format!(
                    "output {output} has {got} at {index}, not {expected}, and {more} more are wrong"
                ));
            }
        }
        Ok(())
    }
}
