//! Walks a model's nodes in order, and records each as tensors.

use super::node::{Node, Values};
use super::operators::{self, Importer};
use super::schema::{Model, Operator};
use crate::{Fault, UnsupportedOperator};
use std::collections::HashSet;
use tensorplan_core::plan::Quantization;
use tensorplan_graph::{Dim, Function, FunctionBuilder};

/// Imports a `.tflite` file's bytes.
pub fn import(file: &[u8]) -> Result<Function<Dim>, Fault> {
    let model = Model::read(file)?;
    let importers = importers(&model)?;
    let (mut builder, mut values) = (FunctionBuilder::default(), Values::new(&model));
    for (name, &index) in port_names(&model, &model.inputs, "input")?
        .iter()
        .zip(&model.inputs)
    {
        let info = model.tensor(index)?;
        values.define(index, builder.input(name, info.dtype()?, &info.shape)?);
    }
    for (position, (operator, importer)) in model.operators.iter().zip(importers).enumerate() {
        let output = operator
            .outputs
            .first()
            .and_then(|&output| model.tensor(output).ok());
        let label = format!(
            "node {position} {:?} ({})",
            output.map(|info| info.name).unwrap_or_default(),
            operator.kind
        );
        import_node(&model, operator, importer, &label, &mut values).map_err(|fault| {
            Fault::InNode {
                node: label,
                fault: fault.into(),
            }
        })?;
    }
    for (name, &index) in port_names(&model, &model.outputs, "output")?
        .iter()
        .zip(&model.outputs)
    {
        builder.output(name, &values.get(index)?);
    }

    let mut function = builder.finish()?;
    let ports = function.inputs.iter_mut().chain(&mut function.outputs);
    for (port, &index) in ports.zip(model.inputs.iter().chain(&model.outputs)) {
        let info = model.tensor(index)?;
        if let (&[scale], &[zero_point]) = (&info.scales[..], &info.zero_points[..]) {
            port.quantization = i32::try_from(zero_point)
                .ok()
                .map(|zero_point| Quantization { scale, zero_point });
        }
    }
    Ok(function)
}

/// The importer of every node, or else all that are missing.
fn importers(model: &Model<'_>) -> Result<Vec<Importer>, Fault> {
    let (mut found, mut missing) = (Vec::new(), Vec::<UnsupportedOperator>::new());
    for (node, operator) in model.operators.iter().enumerate() {
        let dtype = match operator.inputs.first() {
            Some(&input @ 0..) => model.tensor(input)?.dtype().ok(),
            _ => None,
        };
        match operators::find(&operator.kind, dtype) {
            Ok(importer) => found.push(importer),
            Err(operator) => match missing.iter_mut().find(|known| known.operator == operator) {
                Some(known) => known.nodes.push(node),
                None => missing.push(UnsupportedOperator {
                    operator,
                    nodes: vec![node],
                }),
            },
        }
    }
    if missing.is_empty() {
        Ok(found)
    } else {
        Err(Fault::UnsupportedOperators(missing))
    }
}

fn import_node(
    model: &Model<'_>,
    operator: &Operator<'_>,
    importer: Importer,
    label: &str,
    values: &mut Values<'_>,
) -> Result<(), Fault> {
    let &[output] = &operator.outputs[..] else {
        return Err(Fault::Damaged(format!(
            "the node has {} outputs, not one",
            operator.outputs.len()
        )));
    };
    let declared = model.tensor(output)?;
    let result = importer(&mut Node {
        model,
        operator,
        output: &declared,
        label,
        values,
    })?;
    if (result.dtype(), &result.fixed_shape()?) != (declared.dtype()?, &declared.shape) {
        let (computed, dtype, shape) = (result.tensor_type(), declared.dtype()?, &declared.shape);
        return Err(Fault::Unusable(format!(
            "it gives {computed}, but the file declares {dtype}{shape:?}"
        )));
    }
    values.define(output, result.named(label));
    Ok(())
}

/// The tensors' own names, with a position in place of one that is missing or repeated.
fn port_names(model: &Model<'_>, tensors: &[i32], role: &str) -> Result<Vec<String>, Fault> {
    let mut taken = HashSet::from([String::new()]);
    let name = |(position, &index): (usize, &i32)| {
        let mut name = model.tensor(index)?.name;
        while !taken.insert(name.clone()) {
            name = format!("{}_{position}", if name.is_empty() { role } else { &name });
        }
        Ok(name)
    };
    tensors.iter().enumerate().map(name).collect()
}
