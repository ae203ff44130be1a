//! Reads every tensor of a model into its array, from the model's file or from files beside it.

use super::proto::{Attribute, Graph, Model, Node, SparseTensor, Tensor, TensorFields};
use super::value::{dtype, nibble_dtype};
use crate::Fault;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};
use tensorplan_core::DType;
use tensorplan_graph::Array;

pub struct Loader<'a, R> {
    pub file: R,
    /// Where the model is, if it is in a file.
    pub path: Option<&'a Path>,
}

impl<R: Read + Seek> Loader<'_, R> {
    pub fn model(&mut self, model: &mut Model) -> Result<(), Fault> {
        for function in &mut model.functions {
            self.attributes(&mut function.defaults)?;
            self.nodes(&mut function.nodes)?;
        }
        model
            .graph
            .iter_mut()
            .try_for_each(|graph| self.graph(graph))
    }

    fn graph(&mut self, graph: &mut Graph) -> Result<(), Fault> {
        graph
            .initializers
            .iter_mut()
            .try_for_each(|tensor| self.tensor(tensor))?;
        graph
            .sparse_initializers
            .iter_mut()
            .try_for_each(|sparse| self.sparse(sparse))?;
        self.nodes(&mut graph.nodes)
    }

    fn nodes(&mut self, nodes: &mut [Node]) -> Result<(), Fault> {
        nodes
            .iter_mut()
            .try_for_each(|node| self.attributes(&mut node.attributes))
    }

    fn attributes(&mut self, attributes: &mut [Attribute]) -> Result<(), Fault> {
        attributes.iter_mut().try_for_each(|attribute| {
            attribute
                .tensor
                .iter_mut()
                .try_for_each(|tensor| self.tensor(tensor))?;
            attribute
                .sparse_tensor
                .iter_mut()
                .try_for_each(|sparse| self.sparse(sparse))?;
            attribute
                .graph
                .iter_mut()
                .try_for_each(|graph| self.graph(graph))
        })
    }

    fn sparse(&mut self, sparse: &mut SparseTensor) -> Result<(), Fault> {
        self.tensor(&mut sparse.values)?;
        self.tensor(&mut sparse.indices)
    }

    fn tensor(&mut self, tensor: &mut Tensor) -> Result<(), Fault> {
        let array = self.array(tensor);
        let TensorFields { name, element, .. } = std::mem::take(&mut tensor.fields);
        tensor.array = Some(array.map_err(|fault| Fault::InNode {
            node: format!("tensor {name:?}"),
            fault: fault.into(),
        })?);
        tensor.fields = TensorFields {
            name,
            element,
            ..TensorFields::default()
        };
        Ok(())
    }

    fn array(&mut self, tensor: &Tensor) -> Result<Array, Fault> {
        let fields = &tensor.fields;
        let shape: Option<Vec<usize>> = fields
            .shape
            .iter()
            .map(|&size| size.try_into().ok())
            .collect();
        let count = shape.as_ref().and_then(|shape| {
            shape
                .iter()
                .try_fold(1usize, |count, &size| count.checked_mul(size))
        });
        let (shape, count) = shape
            .zip(count)
            .ok_or_else(|| Fault::Damaged(format!("it has the shape {:?}", fields.shape)))?;
        let Some(widened) = nibble_dtype(fields.element) else {
            let dtype = dtype(fields.element.into())?;
            return self.elements(tensor, dtype, &shape, count.saturating_mul(dtype.size()));
        };
        let pairs = self.elements(tensor, DType::U8, &[count.div_ceil(2)], count.div_ceil(2))?;
        let mut array = Array::zeros(widened, &shape)?;
        for (index, element) in array.bytes_mut().iter_mut().enumerate() {
            let high = pairs.bytes()[index / 2] << if index % 2 == 0 { 4 } else { 0 };
            *element = if widened == DType::I8 {
                (high as i8 >> 4) as u8
            } else {
                high >> 4
            };
        }
        Ok(array)
    }

    /// Nothing is allocated until the data is known to have the `size` that the shape claims.
    fn elements(
        &mut self,
        tensor: &Tensor,
        dtype: DType,
        shape: &[usize],
        size: usize,
    ) -> Result<Array, Fault> {
        let allocate = |stored: u64| match stored == size as u64 {
            true => Ok(Array::zeros(dtype, shape)?),
            false => Err(Fault::Damaged(format!(
                "{dtype}{shape:?} takes {size} bytes, but it has {stored}"
            ))),
        };
        if tensor.fields.is_external {
            let (mut file, stored) = open_external(&tensor.fields, self.path, size)?;
            let mut array = allocate(stored)?;
            return Ok(file.read_exact(array.bytes_mut()).map(|()| array)?);
        }
        if tensor.spans.is_empty() {
            let bytes = listed_bytes(&tensor.fields, dtype);
            let mut array = allocate(bytes.len() as u64)?;
            array.bytes_mut().copy_from_slice(&bytes);
            return Ok(array);
        }
        let mut array = allocate(
            tensor
                .spans
                .iter()
                .map(|&(from_end, length)| length.min(from_end) as u64)
                .sum(),
        )?;
        let mut rest = array.bytes_mut();
        for &(from_end, length) in &tensor.spans {
            let piece = rest
                .split_off_mut(..length)
                .ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?;
            self.file.seek(SeekFrom::End(-(from_end as i64)))?;
            self.file.read_exact(piece)?;
        }
        Ok(array)
    }
}

/// The elements of a tensor that lists them as numbers.
fn listed_bytes(fields: &TensorFields, dtype: DType) -> Vec<u8> {
    let narrow = fields.narrow.iter().map(|&value| value as u64);
    let floats = fields.floats.iter().map(|value| value.to_bits().into());
    let bits = narrow
        .chain(floats)
        .chain(fields.doubles.iter().map(|value| value.to_bits()));
    let bits = bits
        .chain(fields.signed.iter().map(|&value| value as u64))
        .chain(fields.unsigned.iter().copied());
    bits.flat_map(|bits| bits.to_le_bytes().into_iter().take(dtype.real().size()))
        .collect()
}

/// The file that holds a tensor, at its first byte, and how many bytes it has for it.
fn open_external(
    fields: &TensorFields,
    model: Option<&Path>,
    size: usize,
) -> Result<(File, u64), Fault> {
    let entry = |key: &str| {
        fields
            .external
            .iter()
            .find(|entry| entry.key == key)
            .map(|entry| entry.value.as_str())
    };
    let number = |key, default: u64| {
        entry(key).map_or(Ok(default), |text| {
            text.parse()
                .map_err(|_| Fault::Damaged(format!("its {key} is {text:?}")))
        })
    };
    let location = entry("location")
        .ok_or_else(|| Fault::Damaged("its external data has no location".into()))?;
    let (offset, length) = (number("offset", 0)?, number("length", size as u64)?);
    let model = model.ok_or_else(|| {
        Fault::Unusable(format!(
            "its data is in {location:?}, so the model must be loaded by its path"
        ))
    })?;

    let unreadable = |cause: io::Error| {
        Fault::Unusable(format!(
            "its data must be in {location:?}, beside the model: {cause}"
        ))
    };
    let path = confined(model, Path::new(location)).map_err(unreadable)?;
    let mut file = File::open(path).map_err(unreadable)?;
    let available = file.metadata()?.len().saturating_sub(offset);
    if available < length {
        return Err(Fault::Damaged(format!(
            "{location:?} ends before its {length} bytes at offset {offset} do"
        )));
    }
    file.seek(SeekFrom::Start(offset))?;
    Ok((file, length))
}

/// The plain file at `location`, which must lie in the model's folder, whatever links lead there.
/// A model that is itself a link, as in a download cache, also has the folder of its target.
fn confined(model: &Path, location: &Path) -> io::Result<PathBuf> {
    let outside = || io::Error::other("that is not a file in the model's folder");
    if !location
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    {
        return Err(outside());
    }
    let model = std::path::absolute(model)?;
    let path = model.with_file_name(location).canonicalize()?;
    let folders = [
        model.with_file_name("").canonicalize()?,
        model.canonicalize()?.with_file_name(""),
    ];
    (path.is_file() && folders.iter().any(|folder| path.starts_with(folder)))
        .then_some(path)
        .ok_or_else(outside)
}
