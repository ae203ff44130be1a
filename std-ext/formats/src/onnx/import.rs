//! From a file to a function: its ports, and a recipe that walks its graph.

use super::proto::{self, Model, ValueInfo};
use super::scope::Library;
use super::stream::Stream;
use super::value::{dtype, refuse};
use super::weights::Loader;
use crate::{CustomOperators, Fault, UnsupportedOperator};
use prost::Message;
use std::collections::{BTreeMap, HashSet};
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use tensorplan_graph::ir::TensorType;
use tensorplan_graph::{Dim, Error, Function, Port, Result};

/// The newest version of the default domain whose changes the operators follow.
const NEWEST_OPSET: i64 = 29;

/// Imports a model. `path` is where it lies, if it may have external data.
pub fn import(
    mut file: impl Read + Seek,
    path: Option<&Path>,
    custom: &CustomOperators,
) -> Result<Function<Dim>, Fault> {
    let length = file.seek(SeekFrom::End(0))?;
    file.rewind()?;
    let mut stream = Stream::new(&mut file, length as usize);
    let decoded = Model::decode(&mut stream);
    stream.finish()?;
    let mut model = decoded.map_err(|error| Fault::Damaged(summary(&error.to_string())))?;

    check_operators(&model, custom)?;
    Loader { file, path }.model(&mut model)?;

    let graph = model.graph.take().unwrap_or_default();
    let given: HashSet<&str> = graph
        .initializers
        .iter()
        .chain(
            graph
                .sparse_initializers
                .iter()
                .map(|sparse| &sparse.values),
        )
        .map(|tensor| tensor.fields.name.as_str())
        .collect();
    let inputs = graph
        .inputs
        .iter()
        .filter(|input| !given.contains(input.name.as_str()));
    let inputs: Vec<_> = inputs
        .map(|input| port(input, "input"))
        .collect::<Result<_>>()?;
    let outputs = graph
        .outputs
        .iter()
        .map(|output| port(output, "output"))
        .collect::<Result<_>>()?;

    let names = Vec::from_iter(inputs.iter().map(|port| port.name.clone()));
    let library = Library::new(model, custom.clone());
    Ok(Function::from_recipe(
        inputs,
        outputs,
        move |tensors, reader| library.trace(&graph, &names, tensors, reader),
    )?)
}

/// prost names every message around a fault, of which there may be a hundred.
fn summary(error: &str) -> String {
    format!(
        "it does not decode as an ONNX model: {}",
        error.rsplit(": ").next().unwrap_or(error)
    )
}

/// Fails with all the operators that are missing, if any are.
fn check_operators(model: &Model, custom: &CustomOperators) -> Result<(), Fault> {
    let graph = model.graph.as_ref().filter(|_| !model.opsets.is_empty());
    let graph = graph.ok_or_else(|| Fault::Damaged("it lacks its graph or its opset".into()))?;
    let opsets = model
        .functions
        .iter()
        .map(|function| &function.opsets)
        .chain([&model.opsets]);
    if let Some(opset) = opsets
        .filter_map(|opsets| proto::default_opset(opsets))
        .find(|&opset| opset > NEWEST_OPSET)
    {
        return Err(Fault::Unusable(format!(
            "the model has opset {opset}, but this release knows up to {NEWEST_OPSET}; export it with an older one"
        )));
    }

    let functions = BTreeMap::from_iter(
        model
            .functions
            .iter()
            .map(|function| ((function.qualified_name(), &function.overload), function)),
    );
    let (mut missing, mut called) = (BTreeMap::<String, Vec<usize>>::new(), HashSet::new());
    // A node inside a branch, a loop or a function counts as the node that holds or first calls it.
    for (index, node) in graph.nodes.iter().enumerate() {
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            pending.extend(node.graphs().flat_map(|graph| &graph.nodes));
            let key = (node.qualified_operator(), &node.overload);
            match functions.get(&key) {
                _ if custom.get(&key.0).is_some() => {}
                Some(function) if called.insert(key.clone()) => pending.extend(&function.nodes),
                None if super::operators::find(&key.0).is_none() => {
                    missing.entry(key.0).or_default().push(index)
                }
                _ => {}
            }
        }
    }
    let missing = Vec::from_iter(
        missing
            .into_iter()
            .map(|(operator, nodes)| UnsupportedOperator { operator, nodes }),
    );
    if missing.is_empty() {
        Ok(())
    } else {
        Err(Fault::UnsupportedOperators(missing))
    }
}

/// An input or output as the file declares it. Sizes that it leaves unnamed get names of their own.
fn port(info: &ValueInfo, role: &str) -> Result<Port<Dim>> {
    let size =
        |(axis, dimension): (usize, &proto::Dimension)| match dimension.size.map(usize::try_from) {
            Some(Ok(size)) => size.into(),
            _ if ["", "?", "_", "None", "-1"].contains(&dimension.name.as_str()) => {
                format!("{}_{axis}", info.name).as_str().into()
            }
            _ => Dim::from(dimension.name.as_str()),
        };
    let tensor_type = || {
        let Some(declared) = info
            .declared
            .as_ref()
            .and_then(|declared| declared.tensor.as_ref())
        else {
            return refuse(
                "it must be declared as a tensor, and not as a sequence, a map or an optional",
            );
        };
        let shape = match &declared.shape {
            None if role == "input" => {
                return refuse("the model must declare its shape, in which any size may be open");
            }
            shape => shape
                .iter()
                .flat_map(|shape| &shape.dimensions)
                .enumerate()
                .map(size)
                .collect(),
        };
        Ok(TensorType {
            dtype: dtype(declared.element.into())?,
            shape,
        })
    };
    let in_port = |cause: Error| Error::InNode {
        node: format!("{role} {:?}", info.name),
        cause: cause.into(),
    };
    Ok(Port {
        name: info.name.clone(),
        tensor_type: tensor_type().map_err(in_port)?,
        quantization: None,
    })
}
