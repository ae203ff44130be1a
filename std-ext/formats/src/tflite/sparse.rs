//! The weights of pruned models, which are stored without their zeros.
//!
//! Some axes are cut into blocks, which gives further axes. All are then visited in a
//! stated order, each as a *level* that is either dense or compressed as in CSR.

use super::flatbuffer::Table;
use crate::Fault;
use tensorplan_core::DType;
use tensorplan_graph::Array;

/// The most that a tensor may grow by, which bounds what a small file can ask for.
const GROWTH_LIMIT: usize = 1 << 12;

pub fn densify(
    sparsity: Table<'_>,
    dtype: DType,
    shape: &[usize],
    values: &[u8],
) -> Result<Array, Fault> {
    let elements: usize = shape.iter().product();
    if elements / GROWTH_LIMIT > values.len() {
        return Err(Fault::Unusable(
            "a sparse tensor has next to no elements".into(),
        ));
    }
    let positions = positions(sparsity, shape)?
        .filter(|positions| positions.len() * dtype.size() == values.len())
        .ok_or_else(|| Fault::Damaged("the indices of a sparse tensor do not fit it".into()))?;
    let mut array = Array::zeros(dtype, shape)?;
    let bytes = array.bytes_mut();
    for (position, value) in positions.into_iter().zip(values.chunks(dtype.size())) {
        bytes[position * dtype.size()..][..dtype.size()].copy_from_slice(value);
    }
    Ok(array)
}

struct Level {
    axis: usize,
    dense_size: usize,
    /// The bounds of each parent's run of indices, and those indices.
    compressed: Option<[Vec<usize>; 2]>,
}

impl Level {
    fn read(axis: i32, table: &Table<'_>) -> Result<Self, Fault> {
        let vector = |field: usize| -> Result<Vec<usize>, Fault> {
            let values = table.table(field + 1)?;
            Ok(match table.scalar(field, 0u8)? {
                1 => values
                    .scalars::<u32>(0)?
                    .into_iter()
                    .map(|value| value as usize)
                    .collect(),
                2 => values
                    .scalars::<u16>(0)?
                    .into_iter()
                    .map(usize::from)
                    .collect(),
                _ => values
                    .scalars::<u8>(0)?
                    .into_iter()
                    .map(usize::from)
                    .collect(),
            })
        };
        Ok(Self {
            axis: axis as usize,
            dense_size: table.scalar(1, 0u32)? as usize,
            compressed: (table.scalar(0, 0u8)? != 0).then_some([vector(2)?, vector(4)?]),
        })
    }
}

/// Where each stored value goes in the dense tensor, unless the levels are inconsistent.
fn positions(sparsity: Table<'_>, shape: &[usize]) -> Result<Option<Vec<usize>>, Fault> {
    let (order, blocked_axes) = (sparsity.scalars(0)?, sparsity.scalars::<u32>(1)?);
    let tables = sparsity.tables(2)?;
    let levels = order
        .into_iter()
        .zip(&tables)
        .map(|(axis, table)| Level::read(axis, table));
    let levels: Vec<Level> = levels.collect::<Result<_, Fault>>()?;
    Ok(axes(shape, &blocked_axes, &levels).and_then(|axes| descend(axes, &levels)))
}

/// The size and the stride of each axis, and then of each axis within a block.
fn axes(shape: &[usize], blocked_axes: &[u32], levels: &[Level]) -> Option<Vec<[usize; 2]>> {
    let dense = |axis: usize| [shape[axis], shape[axis + 1..].iter().product()];
    let mut axes: Vec<_> = (0..shape.len()).map(dense).collect();
    for &axis in blocked_axes {
        let block = levels
            .iter()
            .find(|level| level.axis == axes.len())?
            .dense_size;
        let outer = axes.get_mut(axis as usize)?;
        let [size, stride] = *outer;
        *outer = [
            size.checked_div(block).filter(|&count| count > 0)?,
            stride * block,
        ];
        axes.push([block, stride]);
    }
    Some(axes)
}

fn descend(mut axes: Vec<[usize; 2]>, levels: &[Level]) -> Option<Vec<usize>> {
    let (mut positions, mut capacity) = (vec![0], 1);
    for level in levels {
        // An axis that is visited again has no indices left.
        let [size, stride] = std::mem::take(axes.get_mut(level.axis)?);
        let mut children = Vec::new();
        capacity *= size;
        for (parent, start) in positions.into_iter().enumerate() {
            match &level.compressed {
                None => children.extend((0..size).map(|index| start + index * stride)),
                Some([bounds, indices]) => {
                    for &index in indices.get(*bounds.get(parent)?..*bounds.get(parent + 1)?)? {
                        children.push((index < size).then(|| start + index * stride)?);
                    }
                }
            }
            (children.len() <= capacity).then_some(())?;
        }
        positions = children;
    }
    (capacity > 0 && !levels.is_empty()).then_some(positions)
}
