//! Gathers, scatters and sorts.

use super::*;

#[test]
fn gathers_and_scatters() {
    for_dtypes(
        4,
        |_| true,
        |dtype, random| {
            let moved = shape(1, 2000, random);
            let (axis, length) = (random.usize(..moved.len()), random.usize(1..10));
            let data = operand(dtype, &with(&moved, axis, length), true, random);
            let mut picks = operand(
                [DType::I32, DType::I64][random.usize(..2)],
                &moved,
                false,
                random,
            );
            picks
                .elements
                .iter_mut()
                .for_each(|pick| *pick = Number::Whole(pick.wide().re as i128 % length as i128));
            let target = |index: &[usize]| {
                data.position(&with(
                    index,
                    axis,
                    picks.at(index).wide().re.rem_euclid(length as f64) as usize,
                ))
            };
            let gathered = Numbers::from_fn(dtype, &moved, |index| data.elements[target(index)]);
            check(
                Descriptor::Gather(Gather { axis }),
                vec![data.clone(), picks.clone()],
                gathered,
                1,
                random,
            );

            let combine = [None, Some(Reduction::Sum), Some(Reduction::Max)]
                [random.usize(..if dtype.is_complex() { 2 } else { 3 })];
            let (updates, mut expected) = (operand(dtype, &moved, true, random), data.clone());
            for (index, &update) in indices(&moved).iter().zip(&updates.elements) {
                let element = &mut expected.elements[target(index)];
                *element = combine.map_or(update, |combine| {
                    reduce(combine, dtype, [*element, update]).cast(dtype)
                });
            }
            check(
                Descriptor::Scatter(Scatter { axis, combine }),
                vec![data, picks, updates],
                expected,
                1,
                random,
            );
        },
    );
}

#[test]
fn sorts() {
    for_dtypes(
        3,
        |dtype| !dtype.is_complex(),
        |dtype, random| {
            let (input, descending) = (
                operand(dtype, &shape(1, 2000, random), true, random),
                random.bool(),
            );
            let last = input.shape.len() - 1;
            let (length, count) = (input.shape[last], random.usize(..=input.shape[last]));
            let mut expected = [dtype, DType::I64].map(|dtype| Numbers {
                dtype,
                shape: with(&input.shape, last, count),
                elements: vec![],
            });
            for line in input.elements.chunks(length.max(1)) {
                let is_below = |a: usize, b: usize| {
                    line[a].is_below(line[b]) || line[b].is_nan() && !line[a].is_nan()
                };
                let mut order: Vec<usize> = (0..length).collect();
                order.sort_by(|&a, &b| {
                    if descending {
                        is_below(a, b).cmp(&is_below(b, a))
                    } else {
                        is_below(b, a).cmp(&is_below(a, b))
                    }
                });
                expected[0]
                    .elements
                    .extend(order[..count].iter().map(|&index| line[index]));
                expected[1].elements.extend(
                    order[..count]
                        .iter()
                        .map(|&index| Number::Whole(index as i128)),
                );
            }
            Case {
                descriptor: Descriptor::Sort(Sort { descending }),
                inputs: vec![input],
                expected: expected.into(),
                scale: 0.0,
            }
            .check(random);
        },
    );
}
