//! Matrix products, and attention.

use super::*;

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
            clears_nan: false,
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
