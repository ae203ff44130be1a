//! A scratch folder to call the command in.

use serde_json::Value;
use std::fs;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;
use tensorplan::{Array, DType, npy};

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// A folder with the digits model, its input and its expected output.
pub struct Folder(pub TempDir);

pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (from, to) in [
            ("model.tflite", "model.tflite"),
            ("input_0.npy", "in.npy"),
            ("output_0.npy", "expected.npy"),
        ] {
            folder.write(
                to,
                &fs::read(Path::new(ROOT).join("models/digits").join(from)).unwrap(),
            );
        }
        folder
    }

    pub fn write(&self, name: &str, bytes: &[u8]) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }

    pub fn write_zeros(&self, name: &str, dtype: DType, shape: &[usize]) {
        npy::encode(
            &Array::zeros(dtype, shape).unwrap(),
            fs::File::create(self.0.path().join(name)).unwrap(),
        )
        .unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    pub fn call_with(
        &self,
        line: &str,
        adjust: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Outcome {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tensorplan"));
        let output = adjust(command.args(line.split(' ')).current_dir(&self.0))
            .output()
            .unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Outcome {
            status: output.status.code().unwrap(),
            stdout,
            stderr,
        }
    }

    pub fn call(&self, line: &str) -> Outcome {
        self.call_with(line, |command| command)
    }

    pub fn succeeds(&self, line: &str) -> String {
        let outcome = self.call(line);
        assert_eq!(outcome.status, 0, "{line}: {}", outcome.stderr);
        outcome.stdout
    }

    /// Status 1, a message with all these parts, and no new file.
    pub fn fails(&self, line: &str, parts: &[&str]) {
        let files = || fs::read_dir(&self.0).unwrap().count();
        let (before, outcome) = (files(), self.call(line));
        assert_eq!(
            (outcome.status, files()),
            (1, before),
            "{line}: {}",
            outcome.stderr
        );
        assert!(
            parts.iter().all(|part| outcome.stderr.contains(part)),
            "{line}: {}",
            outcome.stderr
        );
    }

    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.succeeds(line)).unwrap()
    }
}
