//! Reductions, scans, softmax and the norms.

use super::*;

fn some_axes(rank: usize, random: &mut Rng) -> Vec<usize> {
    (0..rank).filter(|_| random.bool()).collect()
}

#[test]
fn reductions_and_scans() {
    use Reduction::*;
    for_dtypes(
        3,
        |_| true,
        |dtype, random| {
            for reduction in [Sum, Product, Max, Min, ArgMax, ArgMin] {
                let Ok(result) = reduction.result(dtype) else {
                    continue;
                };
                // Long products overflow at a point that depends on their order.
                let shape = shape(1, if reduction == Product { 20 } else { 6000 }, random);
                let (input, axes) = (
                    operand(dtype, &shape, random.bool(), random),
                    some_axes(shape.len(), random),
                );
                let length: usize = axes.iter().map(|&axis| shape[axis]).product();
                if length == 0 && !matches!(reduction, Sum | Product) {
                    continue;
                }
                let kept = axes
                    .iter()
                    .fold(shape.clone(), |kept, &axis| with(&kept, axis, 1));
                // A fold in order rounds at each step, as a scan does.
                let in_order = random.u8(..4) == 0;
                let step =
                    |total, next| reduce(reduction, dtype, [total, next]).cast(dtype.computed());
                let expected = Numbers::from_fn(result, &kept, |index| {
                    let line = input.line(index, &axes);
                    let folded = line
                        .iter()
                        .copied()
                        .reduce(step)
                        .filter(|_| in_order && !reduction.gives_index());
                    folded.unwrap_or_else(|| reduce(reduction, dtype, line))
                });
                let descriptor = Reduce {
                    in_order,
                    ..Reduce::new(reduction, Axes::of(axes))
                };
                check(
                    Descriptor::Reduce(descriptor),
                    vec![input.clone()],
                    expected,
                    length,
                    random,
                );

                if !reduction.gives_index() {
                    let (axis, mut expected) = (random.usize(..shape.len()), input.clone());
                    for index in indices(&shape).iter().filter(|index| index[axis] > 0) {
                        expected.elements[input.position(index)] = reduce(
                            reduction,
                            dtype,
                            [
                                expected.at(&with(index, axis, index[axis] - 1)),
                                input.at(index),
                            ],
                        )
                        .cast(dtype.computed());
                    }
                    check(
                        Descriptor::Scan(Scan {
                            before: PLAIN,
                            reduction,
                            axis,
                            after: PLAIN,
                        }),
                        vec![input],
                        expected,
                        1,
                        random,
                    );
                }
            }
        },
    );
}

#[test]
fn softmax_and_the_norms() {
    use Normalization::*;
    for_dtypes(3, DType::is_float, |dtype, random| {
        for normalization in [Softmax, LogSoftmax, Layer, Rms] {
            let shape = shape(1, [400, 30_000][random.usize(..2)], random);
            let (input, axes) = (
                operand(dtype, &shape, random.u8(..4) == 0, random),
                some_axes(shape.len(), random),
            );
            let mut lines = std::collections::HashMap::new();
            let expected = Numbers::from_fn(dtype, &shape, |index| {
                let line = lines
                    .entry(
                        axes.iter()
                            .fold(index.to_vec(), |first, &axis| with(&first, axis, 0)),
                    )
                    .or_insert_with(|| {
                        let line: Vec<f64> = input
                            .line(index, &axes)
                            .iter()
                            .map(|element| element.wide().re)
                            .collect();
                        let mean = if normalization == Layer {
                            line.iter().sum::<f64>() / line.len() as f64
                        } else {
                            0.0
                        };
                        let spread = (line.iter().map(|x| (x - mean).powi(2)).sum::<f64>()
                            / line.len() as f64
                            + 0.1)
                            .sqrt();
                        match normalization {
                            Softmax => softmax(&line).into_iter(),
                            LogSoftmax => {
                                Vec::from_iter(softmax(&line).into_iter().map(f64::ln)).into_iter()
                            }
                            _ => {
                                Vec::from_iter(line.iter().map(|x| (x - mean) / spread)).into_iter()
                            }
                        }
                    });
                Number::real(line.next().unwrap())
            });
            let descriptor = Normalize {
                before: PLAIN,
                normalization,
                axes: Axes::of(axes),
                epsilon: 0.1,
                after: PLAIN,
            };
            check(
                Descriptor::Normalize(descriptor),
                vec![input],
                expected,
                8,
                random,
            );
        }
    });
}
