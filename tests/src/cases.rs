//! Folders with a model, its inputs, and the outputs that another runtime gave.

use std::path::{Path, PathBuf};
use std::{env, fs};
use tensorplan::{Array, Program, npy};

pub struct Case {
    pub name: String,
    pub folder: PathBuf,
}

/// The root of the repository.
pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The folder that holds `corpus/`, if `TENSORPLAN_TEST_DATA` names one.
pub fn test_data() -> Option<PathBuf> {
    env::var_os("TENSORPLAN_TEST_DATA").map(|folder| root().join(folder))
}

/// The cases that ship with the project.
pub fn fixtures() -> Vec<Case> {
    ["models", "tests/fixtures"]
        .iter()
        .flat_map(|folder| cases_in(&root().join(folder)))
        .collect()
}

/// The cases of the external corpus; none without it.
pub fn corpus() -> Vec<Case> {
    test_data().map_or(Vec::new(), |folder| cases_in(&folder.join("corpus")))
}

pub fn digits() -> Case {
    Case {
        name: "digits".into(),
        folder: root().join("models/digits"),
    }
}

fn cases_in(folder: &Path) -> Vec<Case> {
    let entries = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut folders: Vec<_> = entries
        .filter(|folder| folder.join("model.tflite").exists())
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
        self.folder.join("model.tflite")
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

    fn arrays(&self, stem: &str) -> Vec<Array> {
        let paths = (0..).map(|index| self.folder.join(format!("{stem}_{index}.npy")));
        paths
            .take_while(|path| path.exists())
            .map(|path| npy::load(path).unwrap())
            .collect()
    }
}
