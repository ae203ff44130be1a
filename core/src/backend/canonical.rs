//! The small families, as the maps that they are short for.

use crate::descriptor::Descriptor;
use crate::expression::{ExpressionBuf, ScalarOp};
use crate::tensor::{Layout, LayoutBuf};
use crate::{DType, Result};

/// The map for a descriptor, if it is short for one, on checked layouts. With it may come
/// the layout of one more input, whose positions are all that is used.
pub fn as_map<const RANK: usize>(
    descriptor: &Descriptor<'_>,
    layouts: &[Layout<'_>],
) -> Result<Option<(ExpressionBuf<8>, Option<LayoutBuf<RANK>>)>> {
    let (mut map, output, mut counter) =
        (ExpressionBuf::default(), layouts[layouts.len() - 1], None);
    let mut loads = heapless::Vec::<_, 3>::new();
    if matches!(
        descriptor,
        Descriptor::Pointwise(_) | Descriptor::PointwiseCast { .. } | Descriptor::Where { .. }
    ) {
        for (index, input) in layouts[..layouts.len() - 1].iter().enumerate() {
            loads.extend([map.load(index as u8, input.dtype())?]);
        }
    }
    let value = match *descriptor {
        Descriptor::Pointwise(ScalarOp::Cast) | Descriptor::PointwiseCast { .. } => loads[0],
        Descriptor::Pointwise(op) => map.apply(op, &loads)?,
        Descriptor::Where { .. } => {
            loads[0] = map.cast(loads[0], DType::Bool)?;
            map.apply(ScalarOp::Where, &loads)?
        }
        Descriptor::Constant(value) => map.constant(value, output.dtype())?,
        Descriptor::Iota { axis } => {
            let mut strides = [0; RANK];
            strides[axis] = 1;
            counter = Some(LayoutBuf::strided(
                DType::I64,
                output.shape(),
                &strides[..output.rank()],
                0,
            )?);
            map.position(0)?
        }
        _ => return Ok(None),
    };
    let value = map.cast(value, output.dtype())?;
    map.store(value)?;
    Ok(Some((map, counter)))
}
