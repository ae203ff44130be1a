//! Every descriptor, for every dtype, on every backend, against naive loops.

use fastrand::Rng;
use tensorplan::DType;
use tensorplan::core::descriptor::*;
use tensorplan::core::expression::{Activation, Expression, ExpressionBuf, ScalarOp};
use tensorplan::core::tensor::LayoutBuf;
use tensorplan_tests::protocol_check::Case;
use tensorplan_tests::reference::{self, Number, Numbers, dot, indices, reduce};

const PLAIN: Expression<'_> = Expression::IDENTITY;

/// Calls `test` a few times for each dtype that is admitted.
fn for_dtypes(rounds: u64, admits: impl Fn(DType) -> bool, test: impl Fn(DType, &mut Rng)) {
    for dtype in DType::ALL.into_iter().filter(|&dtype| admits(dtype)) {
        let rounds = tensorplan_tests::rounds(if dtype == DType::F32 {
            4 * rounds
        } else {
            rounds
        });
        (0..rounds).for_each(|seed| test(dtype, &mut Rng::with_seed(seed << 8 | dtype as u64)));
    }
}

/// A size up to `most` that is often tiny, sometimes zero, and sometimes whole vectors.
fn size(most: usize, random: &mut Rng) -> usize {
    [0, 1, 2, 3, 16, 64]
        .get(random.usize(..14))
        .map_or(random.usize(1..=most), |&size| size.min(most))
}

/// A shape with at least `least_rank` axes, and up to `room` elements.
fn shape(least_rank: usize, mut room: usize, random: &mut Rng) -> Vec<usize> {
    let mut shape = vec![0; random.usize(..5).max(least_rank)];
    for axis in &mut shape {
        *axis = size(room, random);
        room /= (*axis).max(1);
    }
    random.shuffle(&mut shape);
    shape
}

/// Random numbers that now and then do not change along one axis.
fn operand(dtype: DType, shape: &[usize], is_wild: bool, random: &mut Rng) -> Numbers {
    let (numbers, still) = (
        Numbers::random(dtype, shape, is_wild, random),
        random.usize(..3 * shape.len() + 1),
    );
    Numbers::from_fn(dtype, shape, |index| numbers.at(&with(index, still, 0)))
}

fn with(index: &[usize], axis: usize, value: usize) -> Vec<usize> {
    index
        .iter()
        .enumerate()
        .map(|(own, &index)| if own == axis { value } else { index })
        .collect()
}

fn check(
    descriptor: Descriptor<'_>,
    inputs: Vec<Numbers>,
    expected: Numbers,
    scale: usize,
    random: &mut Rng,
) {
    Case {
        descriptor,
        inputs,
        expected: vec![expected],
        scale: scale.max(1) as f64,
    }
    .check(random);
}

#[test]
fn scalar_operations() {
    for_dtypes(
        1,
        |_| true,
        |dtype, random| {
            for &op in &ScalarOp::ALL[1..] {
                let dtypes = &[DType::Bool, dtype, dtype][3 - op.arity()..];
                let Ok(result) = op.result(dtypes, dtype) else {
                    continue;
                };
                let shape = shape(0, 200, random);
                let mut inputs: Vec<_> = dtypes
                    .iter()
                    .map(|&dtype| operand(dtype, &shape, true, random))
                    .collect();
                if matches!(op, ScalarOp::Div | ScalarOp::Rem) {
                    inputs[1]
                        .elements
                        .iter_mut()
                        .filter(|divisor| **divisor == Number::Whole(0))
                        .for_each(|divisor| *divisor = Number::Whole(3));
                }
                let expected = Numbers::from_fn(result, &shape, |index| {
                    reference::apply(
                        op,
                        dtype,
                        &Vec::from_iter(inputs.iter().map(|input| input.at(index))),
                    )
                });
                check(Descriptor::Pointwise(op), inputs, expected, 1, random);
            }
        },
    );
}

#[test]
fn casts_copies_and_metadata() {
    for_dtypes(
        2,
        |_| true,
        |dtype, random| {
            for target in DType::ALL {
                let input = operand(dtype, &shape(0, 100, random), true, random);
                let expected = Numbers {
                    dtype: target,
                    ..input.clone()
                };
                let is_metadata = matches!(dtype, DType::I32 | DType::Bool);
                let cast = if is_metadata {
                    Descriptor::PointwiseCast { input_dtype: dtype }
                } else {
                    Descriptor::Pointwise(ScalarOp::Cast)
                };
                check(cast, vec![input], expected, 1, random);
            }
            let large = operand(dtype, &shape(2, 10_000, random), true, random);
            check(Descriptor::COPY, vec![large.clone()], large, 1, random);

            let (shape, value) = (shape(1, 500, random), Number::random(dtype, false, random));
            let (axis, cond_dtype) = (
                random.usize(..shape.len()),
                [DType::I32, DType::Bool][random.usize(..2)],
            );
            check(
                Descriptor::Constant(value.into()),
                vec![],
                Numbers::from_fn(dtype, &shape, |_| value),
                1,
                random,
            );
            check(
                Descriptor::Iota { axis },
                vec![],
                Numbers::from_fn(dtype, &shape, |index| Number::Whole(index[axis] as i128)),
                1,
                random,
            );
            let inputs =
                [cond_dtype, dtype, dtype].map(|dtype| operand(dtype, &shape, true, random));
            let expected = Numbers::from_fn(dtype, &shape, |index| {
                reference::apply(
                    ScalarOp::Where,
                    dtype,
                    &inputs.each_ref().map(|input| input.at(index)),
                )
            });
            check(
                Descriptor::Where { cond_dtype },
                inputs.into(),
                expected,
                1,
                random,
            );
        },
    );
}

#[test]
fn a_map_with_two_outputs() {
    for_dtypes(
        2,
        |_| true,
        |dtype, random| {
            let mut map = ExpressionBuf::<8>::default();
            let operands = [0, 1].map(|input| map.load(input, dtype).unwrap());
            let (shape, ops) = (shape(0, 5000, random), [ScalarOp::Mul, ScalarOp::Ne]);
            let inputs = [(); 2].map(|()| operand(dtype, &shape, true, random));
            let output = |op: ScalarOp| {
                let value = map.apply(op, &operands).unwrap();
                map.store(value).unwrap();
                Numbers::from_fn(op.result(&[dtype; 2], dtype).unwrap(), &shape, |index| {
                    reference::apply(op, dtype, &[inputs[0].at(index), inputs[1].at(index)])
                })
            };
            let expected = ops.map(output).into();
            Case {
                descriptor: Descriptor::Map(map.expression()),
                inputs: inputs.into(),
                expected,
                scale: 1.0,
            }
            .check(random);
        },
    );
}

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
                let expected = Numbers::from_fn(result, &kept, |index| {
                    reduce(reduction, dtype, input.line(index, &axes))
                });
                let descriptor = Reduce {
                    in_order: random.u8(..4) == 0,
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
                        );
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
                        shape[axis],
                        random,
                    );
                }
            }
        },
    );
}

fn softmax(scores: &[f64]) -> Vec<f64> {
    let peak = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let total: f64 = scores.iter().map(|score| (score - peak).exp()).sum();
    scores
        .iter()
        .map(|score| (score - peak).exp() / total)
        .collect()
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

/// The dtype that products of `dtype` are stored in.
fn product_dtype(dtype: DType) -> DType {
    if dtype.is_integer() {
        accumulator(dtype)
    } else {
        dtype
    }
}

fn product(left: &Numbers, right: &Numbers) -> Numbers {
    let last = left.shape.len() - 1;
    Numbers::from_fn(
        product_dtype(left.dtype),
        &with(&left.shape, last, right.shape[last]),
        |index| {
            let (row, column) = (
                left.position(&with(index, last, 0)),
                right.position(&with(index, last - 1, 0)),
            );
            dot(
                left.dtype,
                (0..left.shape[last]).map(|step| {
                    [
                        left.elements[row + step],
                        right.elements[column + step * right.shape[last]],
                    ]
                }),
            )
        },
    )
}

#[test]
fn matrix_products_with_their_epilogues() {
    for_dtypes(
        8,
        |dtype| dtype != DType::Bool,
        |dtype, random| {
            let limits =
                [[70, 70, 70], [9, 2500, 70], [300, 20, 20], [20, 20, 600]][random.usize(..4)];
            let (batch, [rows, depth, columns]) =
                (shape(0, 3, random), limits.map(|most| size(most, random)));
            let is_wild = depth < 8;
            let mut inputs =
                Vec::from([[rows, depth], [depth, columns]].map(|matrix| {
                    operand(dtype, &[&batch[..], &matrix].concat(), is_wild, random)
                }));
            let mut expected = product(&inputs[0], &inputs[1]);
            if !dtype.is_float() || random.bool() {
                return check(
                    Descriptor::Gemm(Gemm::PLAIN),
                    inputs,
                    expected,
                    depth,
                    random,
                );
            }
            let activations = [
                (Activation::None, ScalarOp::Add),
                (Activation::Relu, ScalarOp::Max),
                (Activation::Gelu, ScalarOp::Gelu),
                (Activation::Silu, ScalarOp::Silu),
            ];
            let (activation, op) = activations[random.usize(..4)];
            inputs.push(operand(dtype, &expected.shape, false, random));
            for (sum, bias) in expected.elements.iter_mut().zip(&inputs[2].elements) {
                *sum = reference::apply(
                    op,
                    dtype,
                    &[
                        Number::real(sum.wide().re + bias.wide().re),
                        Number::real(0.0),
                    ],
                );
            }
            let epilogue = ExpressionBuf::<8>::bias_and_activation(dtype, activation).unwrap();
            check(
                Descriptor::Gemm(Gemm {
                    after: epilogue.expression(),
                }),
                inputs,
                expected,
                depth,
                random,
            );
        },
    );
}

#[test]
fn grouped_products() {
    for_dtypes(
        1,
        |dtype| dtype != DType::Bool,
        |dtype, random| {
            let mut vectors = [dtype, dtype, product_dtype(dtype)].map(|dtype| Numbers {
                dtype,
                shape: vec![0],
                elements: vec![],
            });
            let group = |_| {
                let [rows, depth, columns] = [(); 3].map(|()| size(24, random));
                let [left, right] = [[rows, depth], [depth, columns]]
                    .map(|shape| operand(dtype, &shape, false, random));
                let matrices = [left.clone(), right.clone(), product(&left, &right)];
                let append = |(vector, matrix): (&mut Numbers, Numbers)| {
                    let layout = LayoutBuf::strided(
                        matrix.dtype,
                        &matrix.shape,
                        &[matrix.shape[1] as isize, 1],
                        vector.shape[0],
                    )
                    .unwrap();
                    vector.elements.extend(matrix.elements);
                    vector.shape[0] = vector.elements.len();
                    layout
                };
                Vec::from_iter(vectors.iter_mut().zip(matrices).map(append))
            };
            let groups: Vec<_> = (0..4).map(group).collect();
            let (groups, [left, right, expected]) =
                (Vec::from_iter(groups.iter().map(Vec::as_slice)), vectors);
            check(
                Descriptor::GroupedGemm(GroupedGemm {
                    groups: &groups,
                    after: PLAIN,
                }),
                vec![left, right],
                expected,
                24,
                random,
            );
        },
    );
}

#[test]
fn attention() {
    for_dtypes(8, DType::is_float, |dtype, random| {
        let limits = [[40, 40, 70, 70], [260, 20, 8, 8], [8, 600, 16, 16]][random.usize(..3)];
        let (batch, [queries, keys, depth, width]) =
            (shape(0, 3, random), limits.map(|most| size(most, random)));
        let shapes = [
            [queries, depth],
            [keys, depth],
            [keys, width],
            [queries, keys],
            [queries, width],
        ]
        .map(|matrix| [&batch[..], &matrix].concat());
        let dtypes =
            &[dtype, dtype, dtype, [dtype, DType::Bool][random.usize(..2)]][..random.usize(3..5)];
        let inputs: Vec<_> = dtypes
            .iter()
            .zip(&shapes)
            .map(|(&dtype, shape)| operand(dtype, shape, false, random))
            .collect();
        let (is_causal, row, last) = (random.bool(), batch.len(), batch.len() + 1);
        let scores = Numbers::from_fn(DType::F64, &shapes[3], |index| {
            let pair = |step| {
                [
                    inputs[0].at(&with(index, last, step)),
                    inputs[1].at(&with(&with(index, row, index[last]), last, step)),
                ]
            };
            let term = match inputs.get(3).map(|mask| mask.at(index)) {
                Some(Number::Whole(0)) => f64::NEG_INFINITY,
                _ if is_causal && index[last] > index[row] => f64::NEG_INFINITY,
                Some(Number::Float(term)) => term.re,
                _ => 0.0,
            };
            Number::real(0.25 * dot(dtype, (0..depth).map(pair)).wide().re + term)
        });
        let weights = scores
            .elements
            .chunks(keys.max(1))
            .flat_map(|row| softmax(&Vec::from_iter(row.iter().map(|score| score.wide().re))));
        let weights = weights
            .map(|weight| Number::real(if weight.is_nan() { 0.0 } else { weight }))
            .collect();
        let expected = product(
            &Numbers {
                dtype,
                shape: shapes[3].clone(),
                elements: weights,
            },
            &inputs[2],
        );
        let descriptor = Attention {
            scale: 0.25,
            has_mask: inputs.len() == 4,
            is_causal,
            blind_gives_nan: false,
            after: PLAIN,
        };
        check(
            Descriptor::Attention(descriptor),
            inputs,
            expected,
            8,
            random,
        );
    });
}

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
