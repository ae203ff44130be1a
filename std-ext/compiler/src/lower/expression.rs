//! Writes one stage of a group as an expression, and allocates its registers.

use super::lowering::Binding;
use crate::Result;
use crate::fuse::{Member, Term};
use std::collections::HashMap;
use tensorplan_core::expression::{Expression, Instruction, REGISTERS, ScalarOp};
use tensorplan_core::{DType, Scalar};
use tensorplan_graph::ir::{Graph, Op};

/// Something that a stage reads but does not compute.
pub enum Leaf {
    Literal(Scalar),
    Stored(Binding),
    /// The binding's positions.
    Counter(Binding),
    /// The anchor's result, which is input 0.
    Result,
}

/// An expression, and the operands for its inputs.
#[derive(Default)]
pub struct Code {
    pub instructions: Vec<Instruction>,
    pub inputs: Vec<Binding>,
}

impl Code {
    pub fn expression(&self) -> Expression<'_> {
        Expression(&self.instructions)
    }
}

struct Writer<'a, F> {
    graph: &'a Graph,
    leaf: F,
    /// The input index of the first operand.
    first_input: usize,
    code: Code,
    /// How many reads of each term are still to come.
    reads: HashMap<Term, usize>,
    registers: HashMap<Term, u8>,
    /// How many terms each register holds. A cast that changes nothing shares its source's.
    holders: [usize; REGISTERS],
}

/// The expression that stores `result`, which is a leaf or the last of `members`.
pub fn write(
    graph: &Graph,
    members: &[Member],
    result: Term,
    has_anchor: bool,
    leaf: impl FnMut(Term) -> Result<Leaf>,
) -> Result<Code> {
    let mut reads = HashMap::new();
    members
        .iter()
        .flat_map(|member| &member.operands)
        .chain([&result])
        .for_each(|&term| *reads.entry(term).or_default() += 1);
    let mut writer = Writer {
        graph,
        leaf,
        first_input: has_anchor.into(),
        code: Code::default(),
        reads,
        registers: HashMap::new(),
        holders: [0; REGISTERS],
    };
    members.iter().try_for_each(|member| writer.apply(member))?;
    let source = writer.fetch(result)?;
    writer
        .code
        .instructions
        .push(Instruction::store(0, source, graph[result.value].dtype));
    Ok(writer.code)
}

impl<F: FnMut(Term) -> Result<Leaf>> Writer<'_, F> {
    fn dtype(&self, term: Term) -> DType {
        self.graph[term.value].dtype
    }

    fn free_register(&self) -> u8 {
        self.holders
            .iter()
            .position(|&holders| holders == 0)
            .expect("a group's live values fit the registers") as u8
    }

    fn hold(&mut self, term: Term, register: u8) {
        self.holders[usize::from(register)] += 1;
        self.registers.insert(term, register);
    }

    /// The register of a term, which is loaded if it has none.
    fn fetch(&mut self, term: Term) -> Result<u8> {
        if let Some(&register) = self.registers.get(&term) {
            return Ok(register);
        }
        let (register, dtype, input) = (
            self.free_register(),
            self.dtype(term),
            (self.first_input + self.code.inputs.len()) as u8,
        );
        let (instruction, binding) = match (self.leaf)(term)? {
            Leaf::Literal(value) => {
                // A literal is made again for each read, so that it keeps no register.
                self.reads.insert(term, 0);
                (Instruction::constant(register, value, dtype), None)
            }
            Leaf::Stored(binding) => (Instruction::load(register, input, dtype), Some(binding)),
            Leaf::Counter(binding) => (Instruction::position(register, input), Some(binding)),
            Leaf::Result => (Instruction::load(register, 0, dtype), None),
        };
        self.code.instructions.push(instruction);
        self.code.inputs.extend(binding);
        self.hold(term, register);
        Ok(register)
    }

    fn apply(&mut self, member: &Member) -> Result<()> {
        let Op::Map(op) = self.graph.nodes[member.node].op else {
            unreachable!("members are maps")
        };
        let sources = member
            .operands
            .iter()
            .map(|&operand| self.fetch(operand))
            .collect::<Result<Vec<_>>>()?;
        let last = sources.len() - 1;
        let dtypes = [self.dtype(member.result), self.dtype(member.operands[last])];
        if op == ScalarOp::Cast && dtypes[0] == dtypes[1] {
            self.hold(member.result, sources[0]);
        } else {
            let target = self.free_register();
            self.code.instructions.push(Instruction::apply(
                target,
                op,
                [0, 1, 2].map(|source| sources[source.min(last)]),
                dtypes,
            ));
            self.hold(member.result, target);
        }
        for operand in &member.operands {
            let reads = self.reads.entry(*operand).or_default();
            *reads = reads.saturating_sub(1);
            if let Some(register) = (*reads == 0)
                .then(|| self.registers.remove(operand))
                .flatten()
            {
                self.holders[usize::from(register)] -= 1;
            }
        }
        Ok(())
    }
}
