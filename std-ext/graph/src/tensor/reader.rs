//! Reading a tensor while a program is traced, which cuts the program into segments.

use super::Tensor;
use super::record::Source;
use super::trace::History;
use crate::ir::Op;
use crate::{Array, Bindings, Dim, Error, Function, Result};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

const MAX_SEGMENTS: usize = 1024;

/// What tells one tensor from all others.
type Identity = (u64, usize);

/// A part of a program, between two points at which its data decides what comes next.
#[derive(Debug)]
pub struct Segment {
    /// It takes the program's inputs, and then what is carried to it. Unless it is the last,
    /// its first output is the value that decides, and the others are for later segments.
    pub function: Function,
    /// Which outputs of the earlier segments it takes. Those are numbered in one sequence.
    pub carried: Vec<usize>,
}

/// Runs a segment, and gives its first output.
pub type RunSegment<'a> = &'a dyn Fn(Segment) -> Result<Array>;

/// What a [recipe](Function::from_recipe) asks when a shape depends on a value.
pub struct Reader<'a> {
    inputs: &'a [Tensor],
    run: Option<RunSegment<'a>>,
    is_blind: Cell<bool>,
    /// Sizes that must not be negative.
    assumptions: RefCell<BTreeSet<Dim>>,
    /// The outputs of the segments so far: how many there are, and where each tensor is.
    kept: RefCell<(usize, HashMap<Identity, usize>)>,
    answers: RefCell<HashMap<Identity, Array>>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(inputs: &'a [Tensor], run: Option<RunSegment<'a>>) -> Self {
        let sizes = inputs
            .iter()
            .flat_map(Tensor::shape)
            .filter(|size| size.fixed().is_none());
        Self {
            inputs,
            run,
            is_blind: false.into(),
            assumptions: RefCell::new(sizes.map(|size| size.clone() - 1).collect()),
            kept: RefCell::default(),
            answers: RefCell::default(),
        }
    }

    /// The value of a tensor. If it depends on the inputs' data, what it needs is run first,
    /// and each value that it turns out to have gets a plan of its own for the rest.
    pub fn array(&self, tensor: &Tensor) -> Result<Array> {
        let answered = self.answers.borrow().get(&tensor.identity()).cloned();
        if let Some(array) = answered.or_else(|| tensor.known_array()) {
            return Ok(array);
        }
        let run = self
            .run
            .filter(|_| !self.is_blind.get())
            .ok_or(Error::NeedsData)?;

        if self.answers.borrow().len() == MAX_SEGMENTS {
            return Err(Error::Refused(format!(
                "the data decides shapes more than {MAX_SEGMENTS} times in one run"
            )));
        }

        let history = self.history(std::slice::from_ref(tensor));
        let shared = shared_with_later_work(&history);
        let segment = self.segment(&history, &[std::slice::from_ref(tensor), &shared].concat())?;
        {
            let (count, places) = &mut *self.kept.borrow_mut();
            places.extend(shared.iter().map(Tensor::identity).zip(*count + 1..));
            *count += 1 + shared.len();
        }
        let answer = run(segment)?;
        self.answers
            .borrow_mut()
            .insert(tensor.identity(), answer.clone());
        Ok(answer)
    }

    /// The elements of a tensor as integers, which stay open if they follow from shapes alone.
    pub fn integers(&self, tensor: &Tensor) -> Result<Vec<Dim>> {
        if let Some(known) = tensor.known_integers() {
            return Ok(known);
        }
        let integer = |value| match value {
            tensorplan_core::Scalar::Signed(value) => Dim::signed(value),
            tensorplan_core::Scalar::Unsigned(value) => Dim::signed(value),
            _ => Dim::signed(value.real() as i64),
        };
        Ok(self.array(tensor)?.scalars().map(integer).collect())
    }

    /// Whether one size is at most another. If that depends on open sizes, it is assumed,
    /// and the recipe is traced again for any sizes that prove it wrong.
    pub fn assume_at_most(&self, size: &Dim, limit: &Dim) -> bool {
        size.is_at_most(limit).unwrap_or_else(|| {
            self.assumptions.borrow_mut().insert(limit.clone() - size);
            true
        })
    }

    /// Traces code that may run any number of times, such as a branch, and so cannot read data.
    pub fn blind<T>(&self, trace: impl FnOnce() -> T) -> T {
        let was_blind = self.is_blind.replace(true);
        let result = trace();
        self.is_blind.set(was_blind);
        result
    }

    pub(crate) fn into_assumptions(self) -> Vec<Dim> {
        self.assumptions.into_inner().into_iter().collect()
    }

    pub(crate) fn last_segment(&self, outputs: &[Tensor]) -> Result<Segment> {
        self.segment(&self.history(outputs), outputs)
    }

    /// What `results` need that no earlier segment has kept.
    fn history(&self, results: &[Tensor]) -> History {
        let (_, places) = &*self.kept.borrow();
        History::of(results, |record, source| {
            matches!(source, Source::Placeholder) || places.contains_key(&(record.serial, 0))
        })
    }

    fn segment(&self, history: &History, results: &[Tensor]) -> Result<Segment> {
        let (_, places) = &*self.kept.borrow();
        let (mut inputs, mut carried) = (self.inputs.to_vec(), Vec::new());
        for tensor in history
            .boundary
            .iter()
            .filter(|tensor| !self.inputs.iter().any(|input| input.is(tensor)))
        {
            carried.push(*places.get(&tensor.identity()).ok_or(Error::ForeignInput)?);
            inputs.push(tensor.clone());
        }
        let graph = history
            .graph(&inputs, results)?
            .specialize(&Bindings::new())?;
        Ok(Segment {
            function: graph.into(),
            carried,
        })
    }
}

/// The results in a history that something outside it still refers to, and so may read later.
/// Views and what follows from constants cost nothing to make again.
fn shared_with_later_work(history: &History) -> Vec<Tensor> {
    // The history has a handle on each record, and a copy of each record's handles on its inputs.
    let mut inner_handles = HashMap::<u64, usize>::new();
    for (_, source) in &history.records {
        if let Source::Op { inputs, .. } = source {
            inputs
                .iter()
                .for_each(|input| *inner_handles.entry(input.record.serial).or_default() += 2);
        }
    }
    let mut shared = Vec::new();
    for (record, source) in history.records.iter().rev() {
        let inner = 1 + inner_handles.get(&record.serial).unwrap_or(&0);
        match source {
            _ if !record.is_symbolic || Arc::strong_count(record) <= inner => {}
            Source::Op {
                op: Op::View(_),
                inputs,
                ..
            } => drop(inner_handles.remove(&inputs[0].record.serial)),
            _ => shared.extend((0..record.types.len()).map(|output| Tensor {
                record: record.clone(),
                output,
            })),
        }
    }
    shared
}
