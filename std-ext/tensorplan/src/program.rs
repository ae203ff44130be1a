//! A tensor program that belongs to no device yet.

use crate::{CompiledProgram, CustomOperators, Device, Error, Result};
use std::path::Path;
use std::sync::Arc;
use tensorplan_compiler::{Interface, Options};
use tensorplan_core::ErrorKind;
use tensorplan_graph::{Bindings, Dim, Function, FunctionBuilder, Port, ir::TensorType};

/// A function with named inputs and outputs. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Program(Arc<Function<Dim>>);

impl Program {
    /// The program that `define` describes, by declaring inputs and outputs.
    ///
    /// ```
    /// use tensorplan::{DType, Program, shape};
    ///
    /// let program = Program::trace(|program| {
    ///     let x = program.input("x", DType::F32, shape!["batch", 8])?;
    ///     program.output("y", &x.softmax(-1)?);
    ///     Ok(())
    /// })?;
    /// assert_eq!(program.outputs()[0].tensor_type.to_string(), "f32[batch, 8]");
    /// # Ok::<(), tensorplan::Error>(())
    /// ```
    pub fn trace(
        define: impl FnOnce(&mut FunctionBuilder) -> tensorplan_graph::Result<()>,
    ) -> Result<Self> {
        let mut builder = FunctionBuilder::default();
        define(&mut builder)?;
        Ok(builder.finish()?.into())
    }

    /// Writes the program to a file, whole or not at all. [`Self::load`] reads it.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(tensorplan_formats::saved::save(path, &self.0)?)
    }

    /// Reads a model or a saved program.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Ok(tensorplan_formats::load_model(path)?.into())
    }

    /// The same, with operators of your own.
    pub fn load_with(path: impl AsRef<Path>, operators: &CustomOperators) -> Result<Self> {
        Ok(tensorplan_formats::load_model_with(path, operators)?.into())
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

    /// The sizes of the named dimensions for inputs of these types, which are checked against
    /// the program's. Sizes in `bindings` are taken as given.
    pub fn bind(&self, inputs: &[TensorType], mut bindings: Bindings) -> Result<Bindings> {
        if let Some(port) = self.inputs().get(inputs.len()) {
            return Err(Error::MissingInput {
                name: port.name.clone(),
            });
        }
        ErrorKind::expect_size("number of inputs", self.inputs().len(), inputs.len())?;
        let pairs = || self.inputs().iter().zip(inputs);
        for (size, &actual) in
            pairs().flat_map(|(port, input)| port.tensor_type.shape.iter().zip(&input.shape))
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
                .is_ok_and(|expected| *input == expected)
            {
                // Show the sizes that other inputs have settled.
                let mut expected = expected.clone();
                expected.shape.iter_mut().for_each(|size| {
                    *size = size.evaluate(&bindings).map_or(size.clone(), Dim::from)
                });
                return Err(Error::InputMismatch {
                    name: name.clone(),
                    expected,
                    got: input.clone(),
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
