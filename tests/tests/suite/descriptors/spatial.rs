//! Convolutions and pools.

use super::*;

/// Random windows, with the spatial shapes of their input, taps and output.
fn windows(may_spread: bool, random: &mut Rng) -> (Windows, [Vec<usize>; 3]) {
    let (rank, mut shapes) = (random.usize(1..4), [vec![], vec![], vec![]]);
    let (windows, spacing): (Vec<_>, Vec<_>) = (0..rank)
        .map(|_| {
            let (size, spacing) = (
                random.usize(1..4),
                if may_spread {
                    random.usize(..4).max(1)
                } else {
                    1
                },
            );
            let window = Window {
                size,
                stride: random.usize(..4).max(1),
                dilation: random.usize(1..3),
                padding: [random.usize(..size), random.usize(..size)],
            };
            let input = random.usize(5..[200, 16, 7][rank - 1]);
            let output = ((input - 1) * spacing + window.padding[0] + window.padding[1]
                - (size - 1) * window.dilation)
                / window.stride
                + 1;
            shapes
                .iter_mut()
                .zip([input, size, output])
                .for_each(|(shape, size)| shape.push(size));
            (window, spacing)
        })
        .unzip();
    (
        Windows::new(&windows).unwrap().spread(&spacing).unwrap(),
        shapes,
    )
}

/// The element of one channel under a tap, unless that is padding.
fn under(
    windows: Windows,
    input: &Numbers,
    channel: [usize; 2],
    position: &[usize],
    tap: &[usize],
) -> Option<Number> {
    let source = |(axis, (window, spacing)): (usize, (Window, usize))| {
        let spread = (position[axis] * window.stride + tap[axis] * window.dilation)
            .checked_sub(window.padding[0])?;
        (spread.is_multiple_of(spacing) && spread / spacing < input.shape[2 + axis])
            .then_some(spread / spacing)
    };
    Some(
        input.at(&channel
            .into_iter()
            .map(Some)
            .chain(windows.iter().enumerate().map(source))
            .collect::<Option<Vec<_>>>()?),
    )
}

#[test]
fn convolutions() {
    for_dtypes(
        4,
        |dtype| dtype != DType::Bool,
        |dtype, random| {
            let ((windows, [input, taps, output]), batch) =
                (windows(true, random), size(2, random));
            let [groups, channels, filters] = [3, 4, 9].map(|most| random.usize(1..=most));
            let input = operand(
                dtype,
                &[&[batch, groups * channels], &input[..]].concat(),
                false,
                random,
            );
            let weights = operand(
                dtype,
                &[&[groups * filters, channels], &taps[..]].concat(),
                false,
                random,
            );
            let steps = indices(&weights.shape[1..]);
            let expected = Numbers::from_fn(
                product_dtype(dtype),
                &[&[batch, groups * filters], &output[..]].concat(),
                |index| {
                    let element = |step: &[usize]| {
                        under(
                            windows,
                            &input,
                            [index[0], index[1] / filters * channels + step[0]],
                            &index[2..],
                            &step[1..],
                        )
                    };
                    dot(
                        dtype,
                        steps
                            .iter()
                            .zip(&weights.elements[index[1] * steps.len()..])
                            .filter_map(|(step, &weight)| Some([element(step)?, weight])),
                    )
                },
            );
            check(
                Descriptor::Conv(Conv {
                    windows,
                    after: PLAIN,
                }),
                vec![input, weights],
                expected,
                steps.len(),
                random,
            );
        },
    );
}

#[test]
fn pools() {
    for_dtypes(
        4,
        |dtype| !dtype.is_complex(),
        |dtype, random| {
            let pooling =
                [Pooling::Max, Pooling::Average, Pooling::PaddedAverage][if dtype.is_float() {
                    random.usize(..3)
                } else {
                    0
                }];
            let ((windows, [input, taps, output]), leading) =
                (windows(false, random), [size(2, random), size(9, random)]);
            let (input, taps) = (
                operand(
                    dtype,
                    &[&leading, &input[..]].concat(),
                    random.bool(),
                    random,
                ),
                indices(&taps),
            );
            let expected = Numbers::from_fn(dtype, &[&leading, &output[..]].concat(), |index| {
                let covered: Vec<_> = taps
                    .iter()
                    .filter_map(|tap| {
                        under(windows, &input, [index[0], index[1]], &index[2..], tap)
                    })
                    .collect();
                let count = if pooling == Pooling::Average {
                    covered.len()
                } else {
                    taps.len()
                };
                let total = reduce(pooling.reduction(), dtype, covered);
                if pooling == Pooling::Max {
                    total
                } else {
                    Number::real(total.wide().re / count as f64)
                }
            });
            check(
                Descriptor::Pool(Pool {
                    pooling,
                    windows,
                    after: PLAIN,
                }),
                vec![input],
                expected,
                4,
                random,
            );
        },
    );
}
