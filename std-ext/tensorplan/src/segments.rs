//! Runs the segments of a program whose data decides its shapes, up to the last one.

use crate::compiled::Key;
use crate::memory::Memory;
use crate::{CompiledProgram, Result};
use std::cell::RefCell;
use std::sync::Arc;
use tensorplan_compiler::Compiled;
use tensorplan_core::plan::Source;
use tensorplan_core::tensor::Layout;
use tensorplan_graph::{Array, Bindings, Error as GraphError, Segment};

/// A compiled [`Segment`]. Most programs have just one.
pub struct Stage {
    pub compiled: Compiled,
    pub carried: Vec<usize>,
    pub is_last: bool,
}

/// The last stage of a run, and what the earlier ones gave.
pub struct Prepared {
    pub stage: Arc<Stage>,
    pub kept: Vec<Array>,
}

impl Stage {
    /// What it takes after the program's inputs.
    pub fn carried<'a>(&'a self, kept: &'a [Array]) -> impl Iterator<Item = Source<'a>> {
        self.carried.iter().map(|&index| kept[index].bytes().into())
    }
}

/// One run's way through the segments.
struct Walk<'a> {
    program: &'a CompiledProgram,
    inputs: &'a [Source<'a>],
    memory: &'a mut Memory,
    key: Key,
    kept: Vec<Array>,
}

impl Walk<'_> {
    fn run(&mut self, stage: &Stage) -> Result<()> {
        let mut outputs = Memory::outputs_for(&stage.compiled)?;
        let sources = self.inputs.iter().copied().chain(stage.carried(&self.kept));
        self.memory.fit(&stage.compiled)?;
        self.memory
            .run(&stage.compiled, sources, &mut outputs, |run| {
                self.program.target().finish(run)
            })?;
        let answer = outputs
            .first()
            .ok_or_else(|| GraphError::Malformed("a size has no value".into()))?;
        self.key.answers.push(answer.clone());
        self.kept.append(&mut outputs);
        Ok(())
    }
}

/// Follows the plans that earlier runs have left, and traces the program where those end.
/// `layouts` are those of borrowed inputs; none means that all are dense.
pub fn prepare(
    program: &CompiledProgram,
    bindings: Bindings,
    layouts: &[Layout<'_>],
    inputs: &[Source<'_>],
    memory: &mut Memory,
) -> Result<Prepared> {
    let key = Key::new(bindings.clone(), layouts);
    let mut walk = Walk {
        program,
        inputs,
        memory,
        key,
        kept: Vec::new(),
    };
    while let Some(stage) = program.cached(&walk.key) {
        if stage.is_last {
            return Ok(Prepared {
                stage,
                kept: walk.kept,
            });
        }
        walk.run(&stage)?;
    }

    // Tracing starts from the top, so it first meets the segments that have just run.
    let state = RefCell::new((walk, 0, None));
    let answer = |segment: Segment| {
        let (walk, met, failure) = &mut *state.borrow_mut();
        if *met == walk.key.answers.len() {
            *failure = program
                .compile(walk.key.clone(), segment, false, layouts)
                .and_then(|stage| walk.run(&stage))
                .err();
        }
        *met += 1;
        walk.key
            .answers
            .get(*met - 1)
            .cloned()
            .ok_or(GraphError::NoValue)
    };
    let last = program
        .program()
        .function()
        .last_segment(&bindings, &answer);
    match state.into_inner() {
        (.., Some(failure)) => Err(failure),
        (Walk { key, kept, .. }, ..) => Ok(Prepared {
            stage: program.compile(key, last?, true, layouts)?,
            kept,
        }),
    }
}
