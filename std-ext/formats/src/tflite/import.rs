//! Declares a model's inputs, state and outputs around its main subgraph.

use super::context::{Context, Value};
use super::operators;
use super::quantized::as_stored;
use super::schema::{Model, Subgraphs};
use super::tensor_info::TensorInfo;
use super::variables::Variables;
use crate::{CustomOperators, Fault, UnsupportedOperator};
use std::collections::HashSet;
use tensorplan_core::DType;
use tensorplan_core::plan::Quantization;
use tensorplan_graph::ir::TensorType;
use tensorplan_graph::{Bindings, Dim, Function, Port, Reader, Result, Tensor};

/// The name of every input's first axis, if the file leaves it open.
const BATCH: &str = "batch";

/// Imports a `.tflite` file's bytes.
pub fn import(file: &[u8], custom: &CustomOperators) -> Result<Function<Dim>, Fault> {
    let model = Model::read(file)?;
    let subgraphs = model.subgraphs()?;
    check_operators(&subgraphs, custom)?;
    let main = &subgraphs[&0];
    let (inputs, outputs) = (main.tensors(&main.inputs)?, main.tensors(&main.outputs)?);
    let ports = [ports(&inputs, "input")?, ports(&outputs, "output")?];

    let variables = Variables::of_layers(&subgraphs)?;
    let mut operators = subgraphs.values().flat_map(|subgraph| &subgraph.operators);
    if !variables.is_empty() || operators.any(|operator| operator.kind == "VAR_HANDLE") {
        return Ok(with_state(&subgraphs, custom, variables, &inputs, ports)?);
    }

    let default_sizes = default_sizes(&ports[0], &inputs);
    let ([input_ports, output_ports], file, custom) = (ports, file.to_vec(), custom.clone());
    let mut function = Function::from_recipe(input_ports, output_ports, move |inputs, reader| {
        let (model, variables) = (Model::read(&file)?, Variables::default());
        record(
            &model.subgraphs()?,
            &custom,
            &variables,
            Some(reader),
            inputs,
        )
    })?;
    if function.obstacle().is_none() && !inputs.iter().any(TensorInfo::has_open_axes) {
        // It will never be recorded again, so its copy of the file can go.
        function.recipe = None;
    }
    Ok(Function {
        default_sizes,
        ..function
    })
}

/// State has one shape, so open axes get the sizes that the file stores.
fn with_state(
    subgraphs: &Subgraphs<'_>,
    custom: &CustomOperators,
    variables: Variables,
    inputs: &[TensorInfo<'_>],
    [input_ports, output_ports]: [Vec<Port<Dim>>; 2],
) -> Result<Function<Dim>> {
    let declare = |(port, info): (&Port<Dim>, &TensorInfo<'_>)| {
        variables
            .builder()
            .input(&port.name, port.tensor_type.dtype, &info.shape)
    };
    let arguments: Vec<_> = input_ports
        .iter()
        .zip(inputs)
        .map(declare)
        .collect::<Result<_>>()?;
    let results = record(subgraphs, custom, &variables, None, &arguments)?;
    let mut builder = variables.finish()?;
    for (port, result) in output_ports.iter().zip(&results) {
        builder.output(&port.name, result);
    }
    let mut function = builder.finish()?;
    let ports = function.inputs.iter_mut().chain(&mut function.outputs);
    for (port, declared) in ports.zip(input_ports.iter().chain(&output_ports)) {
        port.quantization = declared.quantization;
    }
    Ok(function)
}

/// The model's outputs.
fn record(
    subgraphs: &Subgraphs<'_>,
    custom: &CustomOperators,
    variables: &Variables,
    reader: Option<&Reader<'_>>,
    inputs: &[Tensor],
) -> Result<Vec<Tensor>> {
    let context = Context::new(subgraphs, custom, variables, reader);
    let results = context.call(0, inputs.iter().cloned().map(Value::Tensor).collect())?;
    let main = &subgraphs[&0];
    let stored =
        |(result, &index): (&Value, &i32)| as_stored(result.tensor()?, &main.tensor(index)?);
    results.iter().zip(&main.outputs).map(stored).collect()
}

/// Fails with all the operators that are missing, if any are.
fn check_operators(subgraphs: &Subgraphs<'_>, custom: &CustomOperators) -> Result<(), Fault> {
    let mut missing = Vec::<UnsupportedOperator>::new();
    for (index, subgraph) in subgraphs {
        for (node, operator) in subgraph.operators.iter().enumerate() {
            let Err(mut operator) = operators::find(operator, subgraph, custom) else {
                continue;
            };
            if *index != 0 {
                operator += &format!(" in subgraph {index}");
            }
            match missing.iter_mut().find(|known| known.operator == operator) {
                Some(known) => known.nodes.push(node),
                None => missing.push(UnsupportedOperator {
                    operator,
                    nodes: vec![node],
                }),
            }
        }
    }
    match missing.is_empty() {
        true => Ok(()),
        false => Err(Fault::UnsupportedOperators(missing)),
    }
}

/// A port has its tensor's name, with its position if that is missing or repeated.
fn ports(tensors: &[TensorInfo<'_>], role: &str) -> Result<Vec<Port<Dim>>, Fault> {
    let mut taken = HashSet::from([String::new()]);
    let port = |(position, info): (usize, &TensorInfo<'_>)| {
        let mut name = info.name.clone();
        while !taken.insert(name.clone()) {
            name = format!("{}_{position}", if name.is_empty() { role } else { &name });
        }
        let size = |(axis, &stored): (usize, &usize)| match (role, position, axis) {
            _ if !info.is_open(axis) => Dim::from(stored),
            ("input", _, 0) => BATCH.into(),
            ("input", 0, _) => Dim::from(&*format!("axis_{axis}")),
            _ => Dim::from(&*format!("{role}_{position}_axis_{axis}")),
        };
        let tensor_type = TensorType {
            dtype: if info.is_unsigned() {
                DType::U8
            } else {
                info.dtype()?
            },
            shape: info.shape.iter().enumerate().map(size).collect(),
        };
        let quantization = quantization(info).filter(|_| tensor_type.dtype.is_integer());
        Ok(Port {
            name,
            tensor_type,
            quantization,
        })
    };
    tensors.iter().enumerate().map(port).collect()
}

fn quantization(info: &TensorInfo<'_>) -> Option<Quantization> {
    let (&[scale], &[zero_point]) = (&info.scales[..], &info.zero_points[..]) else {
        return None;
    };
    let zero_point = zero_point.checked_add(if info.is_unsigned() { 128 } else { 0 })?;
    Some(Quantization {
        scale,
        zero_point: zero_point.try_into().ok()?,
    })
}

/// Converters store a one for every open axis, which is a useful size only for the batch.
fn default_sizes(ports: &[Port<Dim>], inputs: &[TensorInfo<'_>]) -> Bindings {
    let sizes = ports
        .iter()
        .zip(inputs)
        .flat_map(|(port, info)| port.tensor_type.shape.iter().zip(&info.shape));
    let default = |(size, &stored): (&Dim, &usize)| {
        let name = size.name().filter(|&name| name == BATCH || stored > 1)?;
        Some((name.to_owned(), stored))
    };
    sizes.filter_map(default).collect()
}
