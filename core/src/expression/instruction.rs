//! Instructions, and the check of a list of them.

use super::{ScalarOp, Usage};
use crate::descriptor::{MAX_OPERANDS, OperandSet};
use crate::{DType, ErrorKind, Result, Scalar};
use bytemuck::{CheckedBitPattern, NoUninit};

/// The most values that may be live at once.
pub const REGISTERS: usize = 24;

/// What an [`Instruction`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, CheckedBitPattern, NoUninit)]
#[repr(u8)]
pub enum Action {
    /// Reads an input's element.
    Load,
    /// Gives the `i64` position that an input's layout has for the element, and reads no
    /// memory. This is how indices are counted, through any view.
    Position,
    /// Gives a constant.
    Constant,
    /// Applies a [`ScalarOp`] to registers.
    Apply,
    /// Writes a register to an output.
    Store,
}

/// One step of an [`Expression`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub struct Instruction {
    /// What it does.
    pub action: Action,
    /// The operation, if it applies one.
    pub op: ScalarOp,
    /// The dtype of the value that it gives or stores.
    pub dtype: DType,
    /// The dtype of an operation's last operand.
    pub operand_dtype: DType,
    /// The register that it writes, which is none of its sources; or the output.
    pub target: u8,
    /// The registers that it reads; or, first, the input.
    pub sources: [u8; 3],
    /// A constant, in the type that its dtype is computed in.
    pub constant: [u8; 16],
}

impl Instruction {
    const fn new(action: Action, dtype: DType, target: u8, source: u8) -> Self {
        Self {
            action,
            op: ScalarOp::Cast,
            dtype,
            operand_dtype: dtype,
            target,
            sources: [source; 3],
            constant: [0; 16],
        }
    }

    /// See [`Action::Load`].
    pub const fn load(target: u8, input: u8, dtype: DType) -> Self {
        Self::new(Action::Load, dtype, target, input)
    }

    /// See [`Action::Position`].
    pub const fn position(target: u8, input: u8) -> Self {
        Self::new(Action::Position, DType::I64, target, input)
    }

    /// `value`, cast to `dtype`.
    pub fn constant(target: u8, value: Scalar, dtype: DType) -> Self {
        Self {
            constant: value.cast(dtype).to_bytes(dtype.computed()),
            ..Self::new(Action::Constant, dtype, target, 0)
        }
    }

    /// `op` of the first few `sources`, from the second dtype to the first.
    pub const fn apply(
        target: u8,
        op: ScalarOp,
        sources: [u8; 3],
        [dtype, operand_dtype]: [DType; 2],
    ) -> Self {
        Self {
            op,
            operand_dtype,
            sources,
            ..Self::new(Action::Apply, dtype, target, 0)
        }
    }

    /// See [`Action::Store`].
    pub const fn store(output: u8, source: u8, dtype: DType) -> Self {
        Self::new(Action::Store, dtype, output, source)
    }
}

/// A program that takes one element of each input to one element of each output.
/// An empty one hands its only input through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Expression<'a>(pub &'a [Instruction]);

impl<'a> Expression<'a> {
    /// The expression that changes nothing.
    pub const IDENTITY: Self = Self(&[]);

    fn doing(self, actions: &'static [Action]) -> impl Iterator<Item = &'a Instruction> {
        self.0
            .iter()
            .filter(|instruction| actions.contains(&instruction.action))
    }

    /// Whether it hands its input through.
    pub fn is_identity(self) -> bool {
        self.0.is_empty()
    }

    /// The number of inputs.
    pub fn inputs(self) -> usize {
        let reads = self
            .doing(&[Action::Load, Action::Position])
            .map(|read| usize::from(read.sources[0]) + 1);
        reads.max().unwrap_or(self.is_identity().into())
    }

    /// The number of outputs.
    pub fn outputs(self) -> usize {
        self.doing(&[Action::Store]).count().max(1)
    }

    /// The number of registers.
    pub fn registers(self) -> usize {
        let writes = self
            .0
            .iter()
            .filter(|instruction| instruction.action != Action::Store);
        writes
            .map(|write| usize::from(write.target) + 1)
            .max()
            .unwrap_or(1)
    }

    /// The inputs whose memory is read.
    pub fn loaded(self) -> OperandSet {
        let loads = self
            .doing(&[Action::Load])
            .map(|load| usize::from(load.sources[0]) % MAX_OPERANDS);
        loads
            .chain(self.is_identity().then_some(0))
            .fold(OperandSet::NONE, OperandSet::with)
    }

    /// The dtype that input 0 is loaded as, if it is.
    pub fn first_input(self) -> Option<DType> {
        self.doing(&[Action::Load])
            .find(|load| load.sources[0] == 0)
            .map(|load| load.dtype)
    }

    /// The dtype of the first value that is stored.
    pub fn first_output(self) -> Option<DType> {
        self.doing(&[Action::Store]).next().map(|store| store.dtype)
    }

    /// The operations and dtypes in it.
    pub fn usage(self) -> Usage {
        let dtypes = self.0.iter().fold(Usage::NONE, |usage, instruction| {
            usage.with_dtype(instruction.dtype)
        });
        self.doing(&[Action::Apply])
            .fold(dtypes, |usage, instruction| usage.with_op(instruction.op))
    }

    /// Checks it against the dtypes of its operands; or, with `None`, only against itself.
    pub fn check(self, operands: Option<(&[DType], &[DType])>) -> Result<()> {
        let malformed = ErrorKind::InvalidProblem;
        malformed("an expression has too many operands")
            .unless(self.inputs() + self.outputs() <= MAX_OPERANDS)?;
        if let Some((inputs, outputs)) = operands {
            ErrorKind::expect_size("inputs of an expression", self.inputs(), inputs.len())?;
            ErrorKind::expect_size("outputs of an expression", self.outputs(), outputs.len())?;
            if self.is_identity() {
                return ErrorKind::expect_dtype(inputs[0], outputs[0]);
            }
        }
        let (mut registers, mut stored) = ([None; REGISTERS], 0);
        for instruction in self.0 {
            let &Instruction {
                action,
                op,
                dtype,
                target,
                sources,
                ..
            } = instruction;
            let read = |source: u8| {
                registers
                    .get(usize::from(source))
                    .copied()
                    .flatten()
                    .ok_or(malformed(
                        "an expression reads a register that holds nothing",
                    ))
            };
            let expected = match action {
                Action::Load => {
                    operands.map_or(dtype, |(inputs, _)| inputs[usize::from(sources[0])])
                }
                Action::Position => DType::I64,
                Action::Constant => dtype,
                Action::Apply => {
                    let sources = &sources[..op.arity()];
                    malformed("an instruction writes a register that it reads")
                        .unless(!sources.contains(&target))?;
                    let dtypes = sources
                        .iter()
                        .map(|&source| read(source))
                        .collect::<Result<heapless::Vec<_, 3>, _>>()?;
                    ErrorKind::expect_dtype(dtypes[dtypes.len() - 1], instruction.operand_dtype)?;
                    op.result(&dtypes, dtype)?
                }
                Action::Store => {
                    malformed("an expression must store its outputs in order")
                        .unless(usize::from(target) == stored)?;
                    ErrorKind::expect_dtype(
                        dtype,
                        operands.map_or(dtype, |(_, outputs)| outputs[stored]),
                    )?;
                    ErrorKind::expect_dtype(read(sources[0])?, dtype)?;
                    stored += 1;
                    continue;
                }
            };
            ErrorKind::expect_dtype(dtype, expected)?;
            *registers
                .get_mut(usize::from(target))
                .ok_or(malformed("an expression has too many live values"))? = Some(dtype);
        }
        malformed("an expression must end by storing").unless(
            self.0
                .last()
                .is_none_or(|last| last.action == Action::Store),
        )
    }
}
