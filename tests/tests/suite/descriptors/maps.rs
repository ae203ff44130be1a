//! Maps, casts and copies.

use super::*;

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
