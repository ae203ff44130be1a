//! Branches, loops, calls and variables.

use super::table::{ANY, Entry, Importer::*};
use crate::tflite::context::Value;
use crate::tflite::node::Node;
use crate::tflite::variables::Variable;
use crate::tflite::{require, unusable};
use tensorplan_graph::{Result, Tensor};

/// A file states no bound for a loop, but every plan has to end.
const MAX_ITERATIONS: u32 = 1 << 20;

pub const OPERATORS: &[Entry] = &[
    Entry::new("ASSIGN_VARIABLE", ANY, Several(assign)),
    Entry::new("CALL_ONCE", ANY, Values(initialize))
        .note("What it assigns must be constant, and is the initial state."),
    Entry::new("IF", ANY, Several(branch)),
    Entry::new(
        "READ_VARIABLE",
        ANY,
        One(|node| node.context.variables.read(variable(node)?, node.output()?)),
    ),
    Entry::new("STABLEHLO_COMPOSITE", ANY, Values(call)).note("By its decomposition."),
    Entry::new("VAR_HANDLE", ANY, Values(handle)),
    Entry::new("WHILE", ANY, Values(repeat))
        .note("Shapes stay the same. A run fails after 1,048,576 iterations."),
];

fn handle(node: &Node<'_>) -> Result<Vec<Value>> {
    let options = &node.operator.options;
    Ok(vec![Value::Variable(Variable::Resource(
        options.text(0)?,
        options.text(1)?,
    ))])
}

fn variable<'a>(node: &'a Node<'_>) -> Result<&'a Variable> {
    match node.value(0)? {
        Value::Variable(variable) => Ok(variable),
        _ => Err(unusable("input 0 is not a variable's handle")),
    }
}

fn assign(node: &Node<'_>) -> Result<Vec<Tensor>> {
    node.context
        .variables
        .write(variable(node)?, node.input(1)?, node.info(1)?)?;
    Ok(Vec::new())
}

fn call(node: &Node<'_>) -> Result<Vec<Value>> {
    node.context
        .call(node.operator.callees()?[0], node.values()?)
}

fn initialize(node: &Node<'_>) -> Result<Vec<Value>> {
    node.context.variables.initialize(|| call(node))
}

fn tensors(values: &[Value]) -> Result<Vec<Tensor>> {
    values.iter().map(|value| value.tensor().cloned()).collect()
}

/// Each branch gives its results, and then every variable.
fn branch(node: &Node<'_>) -> Result<Vec<Tensor>> {
    let (context, callees) = (node.context, node.operator.callees()?);
    let (condition, before) = (node.input(0)?.reshape([0; 0])?, context.variables.values());
    let record = |callee: i32| {
        context.variables.restore(&before)?;
        let results = tensors(&context.call(callee, node.values()?.split_off(1))?)?;
        require(
            results.len() == node.outputs.len(),
            "a branch has the wrong number of outputs",
        )?;
        Ok([results, context.variables.values()].concat())
    };
    let mut results = match condition.known_integers() {
        Some(known) => record(callees[usize::from(known[0] == 0)])?,
        None => condition.branch(|| record(callees[0]), || record(callees[1]))?,
    };
    context
        .variables
        .restore(&results.split_off(node.outputs.len()))?;
    Ok(results)
}

/// The loop carries only what its body changes, and then every variable. So weights that
/// pass through it are still constants inside.
fn repeat(node: &Node<'_>) -> Result<Vec<Value>> {
    let (context, callees, arguments) = (node.context, node.operator.callees()?, node.values()?);
    let body = &context.subgraphs[&callees[1]];
    require(
        body.outputs.len() == arguments.len(),
        "the body has the wrong number of outputs",
    )?;
    let changes = |&position: &usize| {
        body.inputs.get(position) != Some(&body.outputs[position])
            && !matches!(arguments[position], Value::Variable(_))
    };
    let changing: Vec<usize> = (0..arguments.len()).filter(changes).collect();
    let pack = |values: &[Value]| {
        let own = tensors(&Vec::from_iter(
            changing.iter().map(|&position| values[position].clone()),
        ))?;
        Ok([own, context.variables.values()].concat())
    };
    let unpack = |carried: &[Tensor]| {
        let mut values = arguments.clone();
        for (&position, tensor) in changing.iter().zip(carried) {
            values[position] = Value::Tensor(tensor.clone());
        }
        context
            .variables
            .restore(&carried[changing.len()..])
            .map(|()| values)
    };
    let goes_on = |carried: &[Tensor]| match &context.call(callees[0], unpack(carried)?)?[..] {
        [condition] => condition.tensor()?.reshape([0; 0]),
        _ => Err(unusable("the condition must have one output")),
    };
    let advance = |carried: &[Tensor]| pack(&context.call(callees[1], unpack(carried)?)?);
    unpack(&Tensor::repeat_while(
        &pack(&arguments)?,
        MAX_ITERATIONS,
        goes_on,
        advance,
    )?)
}
