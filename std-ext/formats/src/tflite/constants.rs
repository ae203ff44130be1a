//! Weights: reading them, and the rearrangements that make them larger.
//!
//! The compiler leaves such work for the run, so it is done here. Kernels can then pack
//! the results.

use super::sparse;
use super::tensor_info::TensorInfo;
use std::borrow::Cow;
use tensorplan_core::DType;
use tensorplan_graph::{Array, Result, Tensor};

/// The elements of a constant tensor.
pub fn read(info: &TensorInfo<'_>) -> Result<Array> {
    let (dtype, mut bytes) = (info.dtype()?, Cow::Borrowed(info.data));
    if info.is_four_bit() {
        let halves = bytes.iter().flat_map(|&byte| [byte << 4, byte]);
        bytes = halves
            .map(|half| (half as i8 >> 4) as u8)
            .take(info.elements())
            .collect();
    } else if info.is_unsigned() {
        bytes = bytes.iter().map(|byte| byte ^ 0x80).collect();
    } else if dtype == DType::Bool {
        bytes = bytes.iter().map(|&byte| u8::from(byte != 0)).collect();
    }
    match info.sparsity {
        Some(sparsity) => Ok(sparse::densify(sparsity, dtype, &info.shape, &bytes)?),
        None => Array::from_bytes(dtype, &info.shape, &bytes),
    }
}

/// The `f32` values that the weights of `info` stand for.
pub fn dequantize(array: &Array, info: &TensorInfo<'_>) -> Result<Array> {
    let mut floats = Array::zeros(DType::F32, array.shape())?;
    let pairs = floats
        .as_mut_slice::<f32>()?
        .iter_mut()
        .zip(array.scalars());
    if array.dtype().is_float() {
        pairs.for_each(|(float, value)| *float = value.real() as f32);
        return Ok(floats);
    }
    let (scales, period) = (info.checked_scales()?, channel_period(info)?);
    for (position, (float, value)) in pairs.enumerate() {
        let channel = position / period % scales.len();
        *float = (value.real() - info.zero_points[channel] as f64) as f32 * scales[channel];
    }
    Ok(floats)
}

/// How many elements in a row share a scale.
pub fn channel_period(info: &TensorInfo<'_>) -> Result<usize> {
    let axes = info.shape.get(info.channel_axis as usize..);
    match axes.and_then(<[usize]>::split_first) {
        Some((&channels, inner)) if channels == info.scales.len() => Ok(inner.iter().product()),
        _ if info.scales.len() == 1 || info.shape == [info.scales.len()] => Ok(1),
        _ => Err(info
            .fault("does not have one scale for each channel")
            .into()),
    }
}

/// The tensors end to end along their first axis.
pub fn join(pieces: &[Tensor]) -> Result<Tensor> {
    let joined = Tensor::concat(pieces, 0)?;
    let arrays: Option<Vec<Array>> = pieces.iter().map(Tensor::known_array).collect();
    let Some(arrays) = arrays else {
        return Ok(joined);
    };
    let bytes = Vec::from_iter(arrays.iter().map(Array::bytes)).concat();
    Ok(Tensor::constant(Array::from_bytes(
        joined.dtype(),
        &joined.fixed_shape()?,
        &bytes,
    )?))
}

/// The tensor with one axis lengthened by elements whose bytes are all `fill`.
pub fn lengthen(tensor: &Tensor, axis: usize, length: usize, fill: i8) -> Result<Tensor> {
    let mut shape = tensor.fixed_shape()?;
    let own_length = std::mem::replace(&mut shape[axis], length);
    let Some(array) = tensor
        .known_array()
        .filter(|array| !array.bytes().is_empty())
    else {
        shape[axis] -= own_length;
        let added = Tensor::full(fill, tensor.dtype(), shape)?;
        return Tensor::concat([tensor, &added], axis as isize);
    };
    let inner = shape[axis + 1..].iter().product::<usize>() * array.dtype().size();
    let mut longer = Array::zeros(array.dtype(), &shape)?;
    let lines = array.bytes().chunks(own_length * inner);
    for (target, line) in longer.bytes_mut().chunks_mut(length * inner).zip(lines) {
        target.fill(fill as u8);
        target[..line.len()].copy_from_slice(line);
    }
    Ok(Tensor::constant(longer))
}
