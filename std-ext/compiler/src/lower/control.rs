//! Branches and loops, as skips and repeats around their graphs' tasks.

use super::lowering::{Binding, Lowering};
use crate::Result;
use crate::fuse::Fused;
use crate::schedule::{Home, Task};
use tensorplan_core::ErrorKind;
use tensorplan_core::plan::MAX_LOOP_DEPTH;
use tensorplan_graph::ir::TensorType;

impl Lowering<'_> {
    pub fn branch(
        &mut self,
        [then, otherwise]: &[Fused<'_>; 2],
        inputs: &[Binding],
        types: &[&TensorType],
    ) -> Result<Vec<Binding>> {
        let (then_inputs, otherwise_inputs) = inputs[1..].split_at(then.graph.inputs.len());
        let results = types
            .iter()
            .map(|result| self.allocate(result, Home::Arena, "both branches write it"));
        let results = results.collect::<Result<Vec<_>>>()?;

        let test = self.push(Task::SkipUnless {
            condition: inputs[0].slot(),
            target: 0,
        });
        let values = self.graph(then, then_inputs)?;
        self.assign(&values, &results)?;
        let exit = self.push(Task::Skip { target: 0 });
        self.land(test);
        let values = self.graph(otherwise, otherwise_inputs)?;
        self.assign(&values, &results)?;
        self.land(exit);
        Ok(results)
    }

    pub fn repeat(
        &mut self,
        [condition, body]: &[Fused<'_>; 2],
        bound: u32,
        inputs: &[Binding],
    ) -> Result<Vec<Binding>> {
        let depth = self.depth;
        ErrorKind::Unsupported("loops nest more than 8 deep").unless(depth < MAX_LOOP_DEPTH)?;
        let (initial, captures) = inputs.split_at(body.graph.outputs.len());
        let (condition_captures, body_captures) =
            captures.split_at(condition.graph.inputs.len() - initial.len());
        let carried = initial
            .iter()
            .map(|value| self.allocate(&value.tensor_type(), Home::Arena, "the loop carries it"));
        let carried = carried.collect::<Result<Vec<_>>>()?;
        self.assign(initial, &carried)?;

        let start = self.push(Task::Loop { depth });
        self.depth += 1;
        let goes_on = self.graph(condition, &[&carried, condition_captures].concat())?;
        let test = self.push(Task::SkipUnless {
            condition: goes_on[0].slot(),
            target: 0,
        });
        let mut next = self.graph(body, &[&carried, body_captures].concat())?;
        for (index, target) in carried.iter().enumerate() {
            let sources_in = |buffer| next.iter().filter(|source| source.buffer == buffer).count();
            let is_alone = sources_in(next[index].buffer) == 1 && sources_in(target.buffer) == 0;
            if is_alone
                && next[index].layout() == target.layout()
                && self
                    .schedule
                    .merge(&next[index].slot(), target.buffer, test)
            {
                next[index] = target.clone();
            }
        }
        self.assign(&next, &carried)?;
        self.push(Task::Repeat {
            depth,
            start,
            bound,
            name: self.name.clone(),
        });
        self.land(test);
        self.depth = depth;
        Ok(carried)
    }

    /// Copies each source to its target as if all at once, so sources may be targets.
    pub fn assign(&mut self, sources: &[Binding], targets: &[Binding]) -> Result<()> {
        let changed: Vec<_> = sources
            .iter()
            .zip(targets)
            .filter(|(source, target)| !source.is(target))
            .collect();
        let mut moves = Vec::new();
        for (index, &(source, target)) in changed.iter().enumerate() {
            let mut source = source.clone();
            if changed[..=index]
                .iter()
                .any(|(_, earlier)| earlier.buffer == source.buffer)
            {
                let saved = self.allocate(
                    &source.tensor_type(),
                    Home::Arena,
                    "its source is overwritten first",
                )?;
                self.copy(&source, &saved)?;
                source = saved;
            }
            moves.push((source, target));
        }
        moves
            .iter()
            .try_for_each(|(source, target)| self.copy(source, target))
    }

    fn push(&mut self, task: Task) -> usize {
        self.schedule.tasks.push(task);
        self.schedule.tasks.len() - 1
    }

    /// Makes an earlier skip lead to the next task.
    fn land(&mut self, skip: usize) {
        let next = self.schedule.tasks.len();
        if let Task::Skip { target } | Task::SkipUnless { target, .. } =
            &mut self.schedule.tasks[skip]
        {
            *target = next;
        }
    }
}
