//! Operators whose data decides how many results there are.

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    one("Compress", |node| {
        let kept = nonzero(node, &node.input(1)?)?.flatten()?;
        if node.integer("axis").is_some() {
            node.input(0)?.take(&kept, node.axis(0))
        } else {
            node.input(0)?.flatten()?.take(&kept, 0)
        }
    })
    .noting(HOSTS_ONLY),
    one("NonMaxSuppression", suppress).noting(HOSTS_ONLY),
    one("NonZero", |node| {
        nonzero(node, &node.input(0)?)?.transpose()
    })
    .noting(HOSTS_ONLY),
    many("Unique", unique).noting(HOSTS_ONLY),
];

const HOSTS_ONLY: &str = "On hosts, in [segments](#shapes).";

fn count(node: &Node, flags: &Tensor) -> Result<Dim> {
    Ok(node
        .reader()
        .integers(&flags.cast(DType::I64)?.sum(..)?)?
        .remove(0))
}

fn nonzero(node: &Node, input: &Tensor) -> Result<Tensor> {
    let flags = input.cast(DType::Bool)?;
    Ok(flags.nonzero_up_to(count(node, &flags)?)?.0)
}

fn unique(node: &Node) -> Result<Vec<Tensor>> {
    let (input, axis) = (
        if node.integer("axis").is_some() {
            node.input(0)?
        } else {
            node.input(0)?.flatten()?
        },
        node.axis(0),
    );
    let rows = input.move_axis(axis, 0)?.unsqueeze(-1)?.flatten_from(1)?;
    let ([length, width], positions) = (sizes(&rows, "the rows")?, Tensor::iota(rows.size(0)?)?);
    // Stable sorts, from the last column to the first, put the rows in lexical order.
    let order = Tensor::repeat_stacking(width, std::slice::from_ref(&positions), |step, order| {
        Ok(vec![
            order[0].take(
                &rows
                    .take(&step.not()?, 1)?
                    .take(&order[0], 0)?
                    .sort(0, false)?
                    .1,
                0,
            )?,
        ])
    })?
    .remove(0);
    let sorted = rows.take(&order, 0)?;
    let previous = sorted.take(&positions.sub(1)?, 0)?;
    let repeats = sorted
        .equal(&previous)?
        .or(sorted.is_nan()?.and(previous.is_nan()))?
        .all(1)?;
    let is_first = repeats.not()?.or(positions.equal(0))?;
    let (ranks, zeros) = (
        is_first.cast(DType::I64)?.cumsum(0)?.sub(1)?,
        Tensor::zeros(DType::I64, [count(node, &is_first)?])?,
    );

    let mut firsts =
        zeros
            .add(index(length)?)?
            .scatter_reduce(Reduction::Min, &ranks, &order, 0)?;
    let (mut inverse, mut counts) = (
        positions.scatter(&order, &ranks, 0)?,
        zeros.scatter_reduce(Reduction::Sum, &ranks, 1, 0)?,
    );
    if !node.flag("sorted", true) {
        let by_appearance;
        (firsts, by_appearance) = firsts.sort(0, false)?;
        (inverse, counts) = (
            by_appearance.sort(0, false)?.1.take(&inverse, 0)?,
            counts.take(&by_appearance, 0)?,
        );
    }
    Ok(vec![input.take(&firsts, axis)?, firsts, inverse, counts])
}

/// Every class of every image picks its best remaining box at once, until none has any left.
fn suppress(node: &Node) -> Result<Tensor> {
    let (boxes, scores) = (node.input(0)?, node.input(1)?);
    sizes::<3>(&boxes, "the boxes")?;
    let (Some(limit), false) = (
        node.scalar(2)?,
        product(&sizes::<3>(&scores, "the scores")?) == 0,
    ) else {
        return Tensor::zeros(DType::I64, [0, 3]);
    };
    let halves = boxes.unsqueeze(1)?.split(-1, [2, 2])?;
    let (low, high) = match node.flag("center_point_box", false) {
        true => (
            halves[0].sub(halves[1].div(2))?,
            halves[0].add(halves[1].div(2))?,
        ),
        false => (
            halves[0].minimum(&halves[1])?,
            halves[0].maximum(&halves[1])?,
        ),
    };
    let area = |sides: Tensor| sides.select(-1, 0)?.mul(sides.select(-1, 1));
    let (areas, positions) = (area(high.sub(&low)?)?, scores.indices(2)?);
    let most_overlap = node
        .scalar(3)?
        .map_or_else(|| Tensor::zeros(boxes.dtype(), [0; 0]), Ok)?;
    let is_candidate = scores.greater(node.scalar(4)?.map_or_else(
        || Tensor::full(f64::NEG_INFINITY, scores.dtype(), [0; 0]),
        Ok,
    ))?;

    let start = [
        index(0)?,
        is_candidate,
        Tensor::full(-1, DType::I64, scores.shape())?,
    ];
    let goes_on = |carried: &[Tensor]| carried[0].less(&limit)?.and(carried[1].any(..));
    let picks = Tensor::repeat_while(&start, u32::MAX, goes_on, |carried| {
        let (step, remains, picks) = (&carried[0], &carried[1], &carried[2]);
        let best = remains
            .where_(&scores, f64::NEG_INFINITY)?
            .argmax(Keep(2))?;
        let corner = |corners: &Tensor| corners.gather(&best.unsqueeze(-1)?, 2);
        let shared = area(
            high.minimum(corner(&high))?
                .sub(low.maximum(corner(&low)))?
                .relu()?,
        )?;
        let overlaps = shared
            .div(areas.add(areas.gather(&best, 2))?.sub(&shared))?
            .greater(&most_overlap)?;
        let picks = positions
            .equal(step)?
            .and(remains.any(Keep(2)))?
            .where_(&best, picks)?;
        Ok(vec![
            step.add(1)?,
            remains.and(overlaps.or(positions.equal(&best))?.not())?,
            picks,
        ])
    })?
    .remove(2);

    let places = nonzero(node, &picks.flatten()?.greater_equal(0)?)?;
    let (lists, classes) = (
        places.div(index(scores.size(2)?)?)?,
        index(scores.size(1)?)?,
    );
    Tensor::concat(
        [
            &lists.div(&classes)?,
            &lists.rem(&classes)?,
            &picks.flatten()?.take(&places, 0)?,
        ],
        1,
    )
}
