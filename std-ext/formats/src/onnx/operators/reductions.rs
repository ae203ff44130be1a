//! Reductions, scans and sorting.

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    one("ArgMax", |node| {
        position(node, |x, axis| x.argmax(Keep(axis)))
    }),
    one("ArgMin", |node| {
        position(node, |x, axis| x.argmin(Keep(axis)))
    }),
    one("CumProd", |node| cumulative(node, Reduction::Product, 1)),
    one("CumSum", |node| cumulative(node, Reduction::Sum, 0)),
    one("LogCumSumExp", log_cumulative_sum),
    one("ReduceL1", |node| {
        reduce(node, |x, axes| x.abs()?.sum(axes))
    }),
    one("ReduceL2", |node| {
        reduce(node, |x, axes| in_full_precision(x, |x| x.norm(axes)))
    }),
    one("ReduceLogSum", |node| {
        reduce(node, |x, axes| in_full_precision(x, |x| x.sum(axes)?.log()))
    }),
    one("ReduceLogSumExp", |node| {
        reduce(node, |x, axes| {
            in_full_precision(x, |x| {
                or_padded(x, axes, f64::NEG_INFINITY)?.logsumexp(axes)
            })
        })
    }),
    one("ReduceMax", |node| {
        reduce(node, |x, axes| {
            or_padded(x, axes, f64::NEG_INFINITY)?.max(axes)
        })
    }),
    one("ReduceMean", |node| {
        reduce(node, |x, axes| {
            if x.dtype().is_float() {
                x.mean(axes)
            } else {
                in_full_precision(x, |x| x.mean(axes))
            }
        })
    }),
    one("ReduceMin", |node| {
        reduce(node, |x, axes| or_padded(x, axes, f64::INFINITY)?.min(axes))
    }),
    one("ReduceProd", |node| reduce(node, |x, axes| x.product(axes))),
    one("ReduceSum", |node| reduce(node, |x, axes| x.sum(axes))),
    one("ReduceSumSquare", |node| {
        reduce(node, |x, axes| x.square()?.sum(axes))
    }),
    many("TopK", top),
];

type Axes<'a> = Keep<&'a [isize]>;

fn reduce(node: &Node, reduction: fn(&Tensor, Axes<'_>) -> Result<Tensor>) -> Result<Tensor> {
    let (input, mut axes) = (
        node.input(0)?,
        node.fixed_list("axes", 1)?.unwrap_or_default(),
    );
    if axes.is_empty() && !node.flag("noop_with_empty_axes", false) {
        axes.extend(0..input.rank() as isize);
    }
    dropping(node, reduction(&input, Keep(&axes))?, &axes)
}

/// Drops the reduced axes, unless the node keeps them.
fn dropping(node: &Node, reduced: Tensor, axes: &[isize]) -> Result<Tensor> {
    let rank = reduced.rank() as isize;
    let is_kept = |&(axis, _): &(isize, &Dim)| {
        node.flag("keepdims", true) || !axes.contains(&axis) && !axes.contains(&(axis - rank))
    };
    reduced.reshape(
        (0..)
            .zip(reduced.shape())
            .filter(is_kept)
            .map(|(_, size)| size),
    )
}

/// The input, or if there is nothing to reduce, one `extreme` for each result.
fn or_padded(input: &Tensor, Keep(axes): Axes<'_>, extreme: f64) -> Result<Tensor> {
    let (mut shape, mut is_empty) = (input.shape().to_vec(), false);
    for &axis in axes {
        is_empty |= std::mem::replace(&mut shape[input.axis("reduce", axis)?], 1.into()) == 0;
    }
    let extreme = if input.dtype() == DType::Bool {
        extreme.max(0.0)
    } else {
        extreme
    };
    if is_empty {
        Tensor::full(extreme, input.dtype(), shape)
    } else {
        Ok(input.clone())
    }
}

fn position(node: &Node, find: fn(&Tensor, isize) -> Result<Tensor>) -> Result<Tensor> {
    let (input, axis) = (node.input(0)?, node.axis(0));
    let found = match node.flag("select_last_index", false) {
        true => index(input.size(axis)?)?
            .sub(find(&input.flip(axis)?, axis))?
            .sub(1),
        false => find(&input, axis),
    };
    dropping(node, found?, &[axis])
}

/// Moves the elements some places along an axis, with `filler` coming in at the start.
fn delayed(
    input: &Tensor,
    axis: isize,
    places: usize,
    filler: impl Into<Scalar>,
) -> Result<Tensor> {
    let mut amounts = vec![[0, 0]; input.rank() - input.axis("scan", axis)?];
    amounts[0][0] = places;
    input
        .pad(&amounts, PadMode::Constant(filler.into()))?
        .strided_slice(axis, 0, input.size(axis)?, 1)
}

fn cumulative(node: &Node, reduction: Reduction, identity: i32) -> Result<Tensor> {
    node.scalar(1)?;
    let axis = node
        .fixed_list("axis", 1)?
        .and_then(|axis| axis.first().copied())
        .ok_or_else(|| missing_input(1))?;
    let turned = |tensor: Tensor| {
        if node.flag("reverse", false) {
            tensor.flip(axis)
        } else {
            Ok(tensor)
        }
    };
    let scanned = turned(node.input(0)?)?.scan(reduction, axis)?;
    turned(if node.flag("exclusive", false) {
        delayed(&scanned, axis, 1, identity)?
    } else {
        scanned
    })
}

/// Each round joins every prefix with the one that ends a doubling distance before it.
fn log_cumulative_sum(node: &Node) -> Result<Tensor> {
    let (input, axis) = (node.input(0)?, node.axis(0));
    let length = input.size(axis)?.require_fixed("LogCumSumExp")?;
    let mut distances = (0..usize::BITS)
        .map(|round| 1 << round)
        .take_while(|&distance| distance < length);
    in_full_precision(&input, |input| {
        distances.try_fold(input.clone(), |sums, distance| {
            let earlier = delayed(&sums, axis, distance, f64::NEG_INFINITY)?;
            let (high, low) = (sums.maximum(&earlier)?, sums.minimum(&earlier)?);
            high.is_finite()?
                .where_(&low.sub(&high)?.exp()?.log1p()?.add(&high)?, &high)
        })
    })
}

fn top(node: &Node) -> Result<Vec<Tensor>> {
    let (input, axis) = (node.input(0)?, node.axis(-1));
    let count = if node.opset() < 10 {
        node.count("k", None)?.into()
    } else {
        node.size(1)?
    };
    require(
        node.reader().assume_at_most(&count, &input.size(axis)?),
        "more elements are asked for than the axis has",
    )?;
    Ok(<[_; 2]>::from(input.sorted_prefix(count, axis, node.flag("largest", true))?).into())
}
