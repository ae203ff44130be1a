//! A tensor program that belongs to no device yet.

use crate::{CompiledProgram, Device, Error, Result};
use std::path::Path;
use std::sync::Arc;
use tensorplan_compiler::{Interface, Options};
use tensorplan_core::ErrorKind;
use tensorplan_graph::{Array, Bindings, Dim, Function, Port};

/// A function with named inputs and outputs. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Program(Arc<Function<Dim>>);

impl Program {
    /// Imports the model in a file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Ok(tensorplan_formats::load_model(path)?.into())
    }

    /// Imports a model from its bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(tensorplan_formats::decode_model(bytes)?.into())
    }

    /// The inputs, in the model's order.
    pub fn inputs(&self) -> &[Port<Dim>] {
        &self.0.inputs
    }

    /// The outputs, in the model's order.
    pub fn outputs(&self) -> &[Port<Dim>] {
        &self.0.outputs
    }

    /// The graph and its interface.
    pub fn function(&self) -> &Function<Dim> {
        &self.0
    }

    /// Checks, fuses and plans the program for a device.
    pub fn compile(&self, device: &Device) -> Result<CompiledProgram> {
        self.compile_with(device, Options::new(Interface::Host))
    }

    /// [`Self::compile`], with some optimisations off or a limit on memory.
    pub fn compile_with(&self, device: &Device, options: Options) -> Result<CompiledProgram> {
        CompiledProgram::new(
            self.clone(),
            device.clone(),
            Options {
                interface: Interface::Host,
                ..options
            },
        )
    }

    /// The sizes of the named dimensions for these inputs, which are checked against
    /// the program's. Sizes in `bindings` are taken as given.
    pub fn bind(&self, inputs: &[&Array], mut bindings: Bindings) -> Result<Bindings> {
        if let Some(port) = self.inputs().get(inputs.len()) {
            return Err(Error::MissingInput {
                name: port.name.clone(),
            });
        }
        ErrorKind::expect_size("number of inputs", self.inputs().len(), inputs.len())?;
        let pairs = || self.inputs().iter().zip(inputs);
        for (size, &actual) in
            pairs().flat_map(|(port, input)| port.tensor_type.shape.iter().zip(input.shape()))
        {
            if let Some(name) = size.name() {
                bindings.entry(name.to_owned()).or_insert(actual);
            }
        }
        for (
            Port {
                name,
                tensor_type: expected,
                ..
            },
            input,
        ) in pairs()
        {
            if !expected
                .specialize(&bindings)
                .is_ok_and(|expected| input.has_type(&expected))
            {
                // Show the sizes that other inputs have settled.
                let mut expected = expected.clone();
                expected.shape.iter_mut().for_each(|size| {
                    *size = size.evaluate(&bindings).map_or(size.clone(), Dim::from)
                });
                return Err(Error::InputMismatch {
                    name: name.clone(),
                    expected,
                    got: input.tensor_type(),
                });
            }
        }
        Ok(bindings)
    }

    /// Named inputs, in the program's order.
    pub fn order_inputs<'a, T>(
        &self,
        named: impl IntoIterator<Item = (&'a str, T)>,
    ) -> Result<Vec<T>> {
        let mut ordered: Vec<Option<T>> = self.inputs().iter().map(|_| None).collect();
        for (name, input) in named {
            let Some(index) = self.inputs().iter().position(|port| port.name == name) else {
                return Err(Error::UnknownInput {
                    name: name.to_owned(),
                    known: names(self.inputs()),
                });
            };
            if ordered[index].replace(input).is_some() {
                return Err(Error::RepeatedInput {
                    name: name.to_owned(),
                });
            }
        }
        let present = |(input, port): (Option<T>, &Port<Dim>)| {
            input.ok_or_else(|| Error::MissingInput {
                name: port.name.clone(),
            })
        };
        ordered
            .into_iter()
            .zip(self.inputs())
            .map(present)
            .collect()
    }
}

impl From<Function<Dim>> for Program {
    fn from(function: Function<Dim>) -> Self {
        Self(function.into())
    }
}

pub(crate) fn names(ports: &[Port<Dim>]) -> Vec<String> {
    ports.iter().map(|port| port.name.clone()).collect()
}
