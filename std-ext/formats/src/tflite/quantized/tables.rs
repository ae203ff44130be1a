//! Functions of 8-bit tensors, as tables of 256 entries.

use crate::tflite::tensor_info::TensorInfo;
use tensorplan_core::{DType, Element};
use tensorplan_graph::{Result, Tensor};

/// `function` of each element. For `i8` the compiler works it out for every value, and
/// a run only looks those up.
pub fn tabulate(
    elements: &Tensor,
    function: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    match elements.dtype() {
        DType::I8 if elements.known_array().is_none() => {
            elements.lookup(&function(&table(|key| key)?)?)
        }
        _ => function(elements),
    }
}

/// The table of a function of `i8`.
pub fn table<T: Element>(function: impl Fn(i8) -> T) -> Result<Tensor> {
    Tensor::new(
        &Vec::from_iter((0..=u8::MAX).map(|byte| function(byte as i8))),
        &[256],
    )
}

/// From `u8` to the `i8` that is 128 less, or back.
pub fn flip_sign(elements: &Tensor) -> Result<Tensor> {
    elements.lookup(&match elements.dtype() {
        DType::U8 => table(|byte| byte ^ i8::MIN)?,
        _ => table(|byte| (byte ^ i8::MIN) as u8)?,
    })
}

/// A tensor in the dtype that the file gives it.
pub fn as_stored(tensor: &Tensor, info: &TensorInfo<'_>) -> Result<Tensor> {
    if info.is_unsigned() {
        flip_sign(tensor)
    } else {
        Ok(tensor.clone())
    }
}
