//! Sequences and optionals. They exist only while tracing, so they cannot be inputs or outputs.

use super::prelude::*;
use super::slicing::split_into;

pub const OPERATORS: &[Operator] = &[
    one("ConcatFromSequence", |node| {
        let axis = node
            .integer("axis")
            .ok_or_else(|| missing_attribute("axis"))? as isize;
        if node.flag("new_axis", false) {
            Tensor::stack(&items(node)?, axis)
        } else {
            Tensor::concat(&items(node)?, axis)
        }
    })
    .noting(INSIDE),
    general("Optional", |node| Ok(vec![node.value(0).clone()])).noting(INSIDE),
    general("OptionalGetElement", |node| match node.value(0) {
        Value::Absent => refuse("the optional is empty"),
        value => Ok(vec![value.clone()]),
    })
    .noting(INSIDE),
    one("OptionalHasElement", |node| {
        Tensor::full(!matches!(node.value(0), Value::Absent), DType::Bool, [0; 0])
    })
    .noting(INSIDE),
    one("SequenceAt", |node| {
        Ok(items(node)?.swap_remove(position(node, 1, 0)?))
    })
    .noting(INSIDE),
    general("SequenceConstruct", |node| sequence(node.inputs()?)).noting(INSIDE),
    general("SequenceEmpty", |_| sequence(Vec::new())).noting(INSIDE),
    general("SequenceErase", |node| {
        let mut items = items(node)?;
        items.remove(position(node, 1, 0)?);
        sequence(items)
    })
    .noting(INSIDE),
    general("SequenceInsert", |node| {
        let mut items = items(node)?;
        items.insert(position(node, 2, 1)?, node.input(1)?);
        sequence(items)
    })
    .noting(INSIDE),
    one("SequenceLength", |node| index(items(node)?.len())).noting(INSIDE),
    general("SequenceMap", map).noting(INSIDE),
    general("SplitToSequence", |node| sequence(split(node)?)).noting(INSIDE),
];

const INSIDE: &str = "Sequences and optionals cannot be the model's own inputs or outputs.";
const MAX_LENGTH: usize = 1 << 12;

fn sequence(items: Vec<Tensor>) -> Result<Vec<Value>> {
    expect_length(items.len()).map(|()| vec![Value::Sequence(items.into())])
}

fn expect_length(length: usize) -> Result<()> {
    if length <= MAX_LENGTH {
        Ok(())
    } else {
        refuse(format!("a sequence may have at most {MAX_LENGTH} tensors"))
    }
}

fn items(node: &Node) -> Result<Vec<Tensor>> {
    match node.value(0) {
        Value::Sequence(items) => Ok(items.to_vec()),
        _ => refuse("input 0 must be a sequence"),
    }
}

/// The place that an input names, of which there are `spare` more than items. The default is the last.
fn position(node: &Node, input: usize, spare: isize) -> Result<usize> {
    let length = items(node)?.len() as isize;
    let given = node
        .fixed_list("position", input)?
        .and_then(|list| list.first().copied())
        .unwrap_or(length + spare - 1);
    match if given < 0 { given + length } else { given } {
        place if (0..length + spare).contains(&place) => Ok(place as usize),
        _ => refuse(format!(
            "position {given} is outside a sequence of {length}"
        )),
    }
}

fn split(node: &Node) -> Result<Vec<Tensor>> {
    let (input, axis, given) = (node.input(0)?, node.axis(0), node.optional(1)?);
    if given.as_ref().is_some_and(|sizes| sizes.rank() > 0) {
        return split_into(&input, axis, node.shape(1)?);
    }
    let size = input.size(axis)?.require_fixed("SplitToSequence")?;
    let piece = if given.is_some() {
        node.size(1)?.require_fixed("SplitToSequence")?
    } else {
        1
    };
    require(piece > 0, "the pieces are empty")?;
    expect_length(size / piece)?;
    let pieces = input.split(
        axis,
        (0..size)
            .step_by(piece)
            .map(|start| piece.min(size - start)),
    )?;
    if given.is_some() || node.flag("keepdims", true) {
        Ok(pieces)
    } else {
        pieces.iter().map(|piece| piece.squeeze(axis)).collect()
    }
}

fn map(node: &Node) -> Result<Vec<Value>> {
    let (length, mut results) = (
        items(node)?.len(),
        vec![Vec::new(); node.graph("body")?.outputs.len()],
    );
    for position in 0..length {
        let argument = |value: &Value| match value {
            Value::Sequence(items) if items.len() == length => {
                Ok(Value::Tensor(items[position].clone()))
            }
            Value::Sequence(_) => refuse("the sequences differ in length"),
            _ => Ok(value.clone()),
        };
        let outputs = tensors(&node.run(
            "body",
            node.values.iter().map(argument).collect::<Result<_>>()?,
        )?)?;
        results
            .iter_mut()
            .zip(outputs)
            .for_each(|(items, output)| items.push(output));
    }
    Ok(results
        .into_iter()
        .map(|items| Value::Sequence(items.into()))
        .collect())
}
