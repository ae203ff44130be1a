//! Branches and loops.
//!
//! They become control flow in the plan if their shapes are the same on every path. Otherwise
//! the path that is taken is traced inline, which may need the inputs' data.

use super::prelude::*;
use tensorplan_graph::Error;

pub const OPERATORS: &[Operator] = &[
    general("If", branch).noting(CONTROL),
    general("Loop", repeat).noting(CONTROL),
    many("Scan", scan).noting(CONTROL),
];

const CONTROL: &str = "See [shapes](#shapes).";

/// The results of tracing a loop, or `None` if it has to be traced inline.
fn rolled(node: &Node, trace: impl FnOnce() -> Result<Vec<Tensor>>) -> Result<Option<Vec<Tensor>>> {
    match node.reader().blind(trace) {
        Err(error) if error.needs_data() || error.concerns_shapes() || error.kind().is_some() => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// Control flow in a plan carries only tensors.
fn carriable(values: &[Value]) -> Result<Vec<Tensor>> {
    tensors(values).or(Err(Error::NeedsData))
}

fn holds(node: &Node, condition: &Tensor) -> Result<bool> {
    Ok(node
        .reader()
        .array(&condition.reshape([0; 0])?)?
        .scalars()
        .all(|value| !value.is_zero()))
}

fn branch(node: &Node) -> Result<Vec<Value>> {
    let condition = node.input(0)?.reshape([0; 0])?;
    let run = |is_true| {
        node.run(
            if is_true {
                "then_branch"
            } else {
                "else_branch"
            },
            Vec::new(),
        )
    };
    if condition.known_array().is_some() {
        return run(holds(node, &condition)?);
    }
    // A branch need not make sense for the shapes with which it is not taken.
    let obstacle = match node
        .reader()
        .blind(|| condition.branch(|| carriable(&run(true)?), || carriable(&run(false)?)))
    {
        Ok(results) => return Ok(values(results)),
        Err(obstacle) => obstacle,
    };
    let explained = |cause: Error| match cause.needs_data() {
        true => Error::InNode {
            node: format!("one plan cannot hold both branches ({obstacle})"),
            cause: cause.into(),
        },
        false => cause,
    };
    run(holds(node, &condition).map_err(explained)?)
}

/// As [`Tensor::repeat_stacking`], but traced inline for as long as `goes_on` says so.
fn unrolled(
    initial: &[Value],
    goes_on: impl Fn(usize, &[Value]) -> Result<bool>,
    body: impl Fn(&Tensor, &[Value]) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    let (mut carried, mut steps) = (initial.to_vec(), Vec::new());
    while goes_on(steps.len(), &carried)? {
        carried = body(&index(steps.len())?, &carried)?;
        steps.push(tensors(&carried.split_off(initial.len()))?);
    }
    let stacks: Result<Vec<_>> = match steps.first() {
        Some(first) => (0..first.len())
            .map(|output| Tensor::stack(steps.iter().map(|step| &step[output]), 0))
            .collect(),
        None => {
            let empty = |like: &Value| like.tensor()?.unsqueeze(0)?.slice(0, ..0);
            body(&index(0)?, initial)?[initial.len()..]
                .iter()
                .map(empty)
                .collect()
        }
    };
    Ok([carried, values(stacks?)].concat())
}

fn repeat(node: &Node) -> Result<Vec<Value>> {
    let (limit, first_condition) = (node.scalar(0)?, node.scalar(1)?);
    require(
        limit.is_some() || first_condition.is_some(),
        "with no count and no condition, the loop never ends",
    )?;
    let yes = Tensor::ones(DType::Bool, [0; 0])?;
    // The condition is carried first. The body runs only while it holds, and so is told that it does.
    let initial = [
        &[Value::Tensor(
            first_condition.clone().unwrap_or(yes.clone()),
        )],
        node.values.get(2..).unwrap_or_default(),
    ]
    .concat();
    let stacked = node.graph("body")?.outputs.len().checked_sub(initial.len());
    let stacked = stacked.map_or_else(
        || refuse("the body gives fewer values than the loop carries"),
        Ok,
    )?;
    let always_holds = std::cell::Cell::new(true);
    let body = |step: &Tensor, carried: &[Value]| {
        let mut results = node.run(
            "body",
            [&values([step.clone(), yes.clone()]), &carried[1..]].concat(),
        )?;
        let condition = if first_condition.is_some() {
            results[0].tensor()?.reshape([0; 0])?
        } else {
            yes.clone()
        };
        always_holds.set(
            always_holds.get()
                && condition
                    .known_integers()
                    .is_some_and(|known| known[0] == 1),
        );
        results[0] = Value::Tensor(condition);
        Ok(results)
    };
    let rolled_body =
        |step: &Tensor, carried: &[Tensor]| carriable(&body(step, &values(carried.to_vec()))?);
    let goes_on = |step: &Tensor, condition: &Tensor| {
        limit.as_ref().map_or(Ok(condition.clone()), |limit| {
            step.less(limit)?.and(condition)
        })
    };

    let counted = rolled(node, || {
        let start = [vec![index(0)?], carriable(&initial)?].concat();
        Tensor::repeat_while(
            &start,
            u32::MAX,
            |carried| goes_on(&carried[0], &carried[1]),
            |carried| {
                Ok([
                    &[carried[0].add(1)?],
                    &rolled_body(&carried[0], &carried[1..])?[..initial.len()],
                ]
                .concat())
            },
        )
    })?;
    let mut results = match counted {
        Some(mut counted) if stacked == 0 => values(counted.split_off(1)),
        // Stacks need their length first. Unless the count alone gives it, the loop runs twice.
        Some(counted) => {
            let steps = match &limit {
                Some(limit) if always_holds.get() => {
                    initial[0].tensor()?.where_(&limit.maximum(0)?, 0)?
                }
                _ => counted[0].clone(),
            };
            let steps = node.reader().integers(&steps)?.remove(0);
            values(
                node.reader()
                    .blind(|| Tensor::repeat_stacking(steps, &carriable(&initial)?, rolled_body))?,
            )
        }
        None => unrolled(
            &initial,
            |step, carried| holds(node, &goes_on(&index(step)?, &carried[0].tensor()?)?),
            body,
        )?,
    };
    Ok(results.split_off(1))
}

fn scan(node: &Node) -> Result<Vec<Tensor>> {
    if node.opset() >= 9 {
        return scan_once(node, &node.inputs()?, "scan_input_directions");
    }
    // At first, everything had a batch axis in front.
    require(
        node.optional(0)?.is_none(),
        "sequence_lens is not supported",
    )?;
    let inputs = tensors(node.values.get(1..).unwrap_or_default())?;
    let item = |item| {
        let own = inputs
            .iter()
            .map(|input| input.select(0, item as isize))
            .collect::<Result<Vec<_>>>()?;
        scan_once(node, &own, "directions")
    };
    let items = (0..node.input(1)?.size(0)?.require_fixed("Scan")?)
        .map(item)
        .collect::<Result<Vec<_>>>()?;
    (0..items.first().map_or(0, Vec::len))
        .map(|output| Tensor::stack(items.iter().map(|item| &item[output]), 0))
        .collect()
}

fn scan_once(
    node: &Node,
    inputs: &[Tensor],
    input_directions: &'static str,
) -> Result<Vec<Tensor>> {
    let states = inputs
        .len()
        .checked_sub(node.count("num_scan_inputs", None)?);
    let (initial, sequences) =
        inputs.split_at(states.map_or_else(|| refuse("num_scan_inputs exceeds the inputs"), Ok)?);
    require(
        node.graph("body")?.outputs.len() >= initial.len(),
        "the body gives fewer values than the scan carries",
    )?;
    let entry = |name, position: usize| {
        node.integers(name)
            .and_then(|list| list.get(position))
            .map_or(0, |&entry| entry as isize)
    };
    let turned = |tensor: Tensor, name, position| {
        if entry(name, position) == 0 {
            Ok(tensor)
        } else {
            tensor.flip(0)
        }
    };

    let in_order = |(position, sequence): (usize, &Tensor)| {
        turned(
            sequence.move_axis(entry("scan_input_axes", position), 0)?,
            input_directions,
            position,
        )
    };
    let sequences = sequences
        .iter()
        .enumerate()
        .map(in_order)
        .collect::<Result<Vec<_>>>()?;
    let steps = sequences[0].size(0)?;
    if let Some(other) = sequences
        .iter()
        .find(|sequence| sequence.shape()[0] != steps)
    {
        return Err(sequences[0].incompatible("scan", other.shape()));
    }
    let body = |step: &Tensor, carried: &[Value]| {
        let slices = sequences
            .iter()
            .map(|sequence| sequence.take(step, 0))
            .collect::<Result<Vec<_>>>()?;
        node.run("body", [carried, &values(slices)].concat())
    };
    let rolled = rolled(node, || {
        Tensor::repeat_stacking(&steps, initial, |step, carried| {
            carriable(&body(step, &values(carried.to_vec()))?)
        })
    })?;
    let mut results = match rolled {
        Some(results) => results,
        None => tensors(&unrolled(
            &values(initial.to_vec()),
            |step, _| Ok(step < steps.require_fixed("Scan")?),
            body,
        )?)?,
    };
    for (position, stack) in results[initial.len()..].iter_mut().enumerate() {
        *stack = turned(stack.clone(), "scan_output_directions", position)?
            .move_axis(0, entry("scan_output_axes", position))?;
    }
    Ok(results)
}
