//! The results of a run.

use crate::program::names;
use crate::{Error, Program, Result};
use std::ops::{Deref, DerefMut};
use tensorplan_graph::Array;

/// A program's outputs: a slice in the program's order, which also answers to names.
#[derive(Clone, Debug)]
pub struct Outputs {
    pub(crate) program: Program,
    pub(crate) arrays: Vec<Array>,
}

impl Outputs {
    /// The output with this name.
    pub fn named(&self, name: &str) -> Result<&Array> {
        let ports = self.program.outputs();
        let index = ports.iter().position(|port| port.name == name);
        index
            .map(|index| &self.arrays[index])
            .ok_or_else(|| Error::MissingOutput {
                name: name.to_owned(),
                known: names(ports),
            })
    }
}

impl Deref for Outputs {
    type Target = [Array];

    fn deref(&self) -> &[Array] {
        &self.arrays
    }
}

impl DerefMut for Outputs {
    fn deref_mut(&mut self) -> &mut [Array] {
        &mut self.arrays
    }
}

impl From<Outputs> for Vec<Array> {
    fn from(outputs: Outputs) -> Self {
        outputs.arrays
    }
}
