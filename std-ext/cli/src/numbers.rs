//! Arrays as plain numbers, to summarise, compare and invent.

use anyhow::{Result, bail};
use tensorplan::{Array, DType, TensorType};

/// The elements as `f64`.
pub fn to_f64(array: &Array) -> Result<Vec<f64>> {
    fn convert<T: bytemuck::Pod>(array: &Array, convert: fn(T) -> f64) -> Vec<f64> {
        bytemuck::cast_slice(array.bytes())
            .iter()
            .copied()
            .map(convert)
            .collect()
    }
    Ok(match array.dtype() {
        DType::Bool => convert(array, |byte: u8| (byte != 0).into()),
        DType::I8 => convert::<i8>(array, f64::from),
        DType::I16 => convert::<i16>(array, f64::from),
        DType::I32 => convert::<i32>(array, f64::from),
        DType::I64 => convert(array, |value: i64| value as f64),
        DType::U8 => convert::<u8>(array, f64::from),
        DType::U16 => convert::<u16>(array, f64::from),
        DType::U32 => convert::<u32>(array, f64::from),
        DType::U64 => convert(array, |value: u64| value as f64),
        DType::F32 => convert::<f32>(array, f64::from),
        DType::F64 => convert::<f64>(array, f64::from),
        dtype => bail!("{dtype} cannot be shown as plain numbers"),
    })
}

/// Test data: the whole range of narrow integers, and floats from −1 to 1. Wider
/// integers are usually indices, so they are zero.
pub fn random(tensor_type: &TensorType, random: &mut fastrand::Rng) -> Result<Array> {
    let mut array = Array::zeros(tensor_type.dtype, &tensor_type.shape)?;
    match tensor_type.dtype {
        DType::I8 | DType::U8 | DType::I16 => random.fill(array.bytes_mut()),
        DType::Bool => array.bytes_mut().fill_with(|| random.bool().into()),
        DType::F32 => array.as_mut_slice()?.fill_with(|| 2.0 * random.f32() - 1.0),
        DType::F64 => array.as_mut_slice()?.fill_with(|| 2.0 * random.f64() - 1.0),
        _ => {}
    }
    Ok(array)
}
