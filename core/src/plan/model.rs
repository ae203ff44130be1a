//! What generated firmware modules are built on.

use super::{Base, Borrowed, Plan, Run};
use crate::{DType, Result};
use bytemuck::Pod;
use core::ops::Range;

/// Includes the module that `tensorplan-build` generated under this name.
///
/// ```ignore
/// mod kws {
///     tensorplan_core::include_model!("kws");
/// }
/// ```
#[macro_export]
macro_rules! include_model {
    ($name:literal) => {
        include!(concat!(env!("OUT_DIR"), "/", $name, ".rs"));
    };
}

/// How integers stand for real numbers: `real = scale · (integer − zero_point)`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[allow(missing_docs)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Quantization {
    pub scale: f32,
    pub zero_point: i32,
}

/// An input or output of a firmware's model.
#[derive(Clone, Debug)]
pub struct Port {
    /// The name that the model gives it.
    pub name: &'static str,
    /// The type of its elements.
    pub dtype: DType,
    /// The size of each axis.
    pub shape: &'static [usize],
    /// Its scale and zero point, if it is quantised.
    pub quantization: Option<Quantization>,
    /// Where it lies in the arena.
    pub bytes: Range<usize>,
}

/// A plan whose inputs and outputs lie in its arena, all in flash.
pub struct Program {
    /// The steps.
    pub plan: Plan<Borrowed<'static>>,
    /// The inputs, in the model's order.
    pub inputs: &'static [Port],
    /// The outputs, in the model's order.
    pub outputs: &'static [Port],
    /// The state before the first run.
    pub initial_state: &'static [u8],
}

/// A [`Program`] with its memory. Generated modules wrap this in exact types.
pub struct Model<'a> {
    program: &'static Program,
    arena: &'a mut [u8],
    state: &'a mut [u8],
    bases: [Base; 3],
}

impl<'a> Model<'a> {
    /// A model in its initial state. Both buffers must be aligned to 8 bytes, and as
    /// long as the program's regions.
    #[inline]
    pub fn new(program: &'static Program, arena: &'a mut [u8], state: &'a mut [u8]) -> Self {
        let mut model = Self {
            program,
            arena,
            state,
            bases: Default::default(),
        };
        model.reset();
        model
    }

    /// The program.
    #[inline]
    pub fn program(&self) -> &'static Program {
        self.program
    }

    /// Returns to the initial state.
    #[inline]
    pub fn reset(&mut self) {
        self.state
            .iter_mut()
            .zip(self.program.initial_state)
            .for_each(|(byte, initial)| *byte = *initial);
    }

    /// The bytes of an input. A run may overwrite them, so fill them before each one.
    ///
    /// # Panics
    ///
    /// If there is no such input, or the arena is too short.
    #[inline]
    pub fn input_bytes(&mut self, index: usize) -> &mut [u8] {
        &mut self.arena[self.program.inputs[index].bytes.clone()]
    }

    /// The bytes of an output, which are valid from the end of a run until an input is written.
    ///
    /// # Panics
    ///
    /// If there is no such output, or the arena is too short.
    #[inline]
    pub fn output_bytes(&self, index: usize) -> &[u8] {
        &self.arena[self.program.outputs[index].bytes.clone()]
    }

    /// [`Self::input_bytes`] as a `T`, which must have their size.
    #[inline]
    pub fn input<T: Pod>(&mut self, index: usize) -> &mut T {
        bytemuck::from_bytes_mut(self.input_bytes(index))
    }

    /// [`Self::output_bytes`] as a `T`, which must have their size.
    #[inline]
    pub fn output<T: Pod>(&self, index: usize) -> &T {
        bytemuck::from_bytes(self.output_bytes(index))
    }

    /// Starts a run on the inputs that are in the arena.
    #[inline]
    pub fn start(&mut self) -> Result<Run<'_>> {
        self.program
            .plan
            .start(&mut self.bases, [self.arena, self.state], [], [])
    }

    /// Runs to the end on the inputs that are in the arena.
    #[inline]
    pub fn run(&mut self) -> Result<()> {
        self.start()?.finish()
    }
}
