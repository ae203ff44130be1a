//! A program with a branch, nested loops and state, and what it must give.

use tensorplan::core::descriptor::QuantizedAdd;
use tensorplan::core::fixed_point::OutputRange;
use tensorplan::{Array, Bool, DType, FunctionBuilder, Program, Tensor};

/// The plain sum of two `i8` tensors.
fn sum(left: &Tensor, right: &Tensor) -> tensorplan_graph::Result<Tensor> {
    left.quantized_add(
        QuantizedAdd::new([(1.0, 0); 2], 1.0, OutputRange::full(0)),
        right,
    )
}

/// Applies `step` to `values` once for each of the leading flags that are true.
fn repeat(
    flags: &Tensor,
    values: &[Tensor],
    bound: u32,
    step: impl FnOnce(&[Tensor]) -> tensorplan_graph::Result<Vec<Tensor>>,
) -> tensorplan_graph::Result<Vec<Tensor>> {
    let flag = |index: usize| flags.strided_slice(0, index, 1, 1)?.reshape([0; 0]);
    let initial = [&[flag(0)?, flag(1)?, flag(2)?], values].concat();
    let never = Tensor::constant(Array::zeros(DType::Bool, &[])?);
    let shift = |carried: &[Tensor]| Ok([&carried[1..3], &[never], &step(&carried[3..])?].concat());
    Ok(
        Tensor::repeat_while(&initial, bound, |carried| Ok(carried[0].clone()), shift)?
            .split_off(3),
    )
}

/// With `n` leading flags: `(a, b)` starts as `(x, total)`, and `n` times becomes
/// `(b, a + n·x)`. The outputs are `a`, and `b` or else `2b`. The total gains `x`.
pub fn program(bound: u32) -> Program {
    let build = || -> tensorplan_graph::Result<_> {
        let mut builder = FunctionBuilder::default();
        let x = builder.input("x", DType::I8, [2])?;
        let flags = builder.input("flags", DType::Bool, [3])?;
        let keeps = builder.input("keeps", DType::Bool, [0; 0])?;
        let total = builder.state(Array::new(&[10i8, 20], &[2])?)?;
        let pair = repeat(&flags, &[x.clone(), total.clone()], bound, |pair| {
            let grown = repeat(&flags, &pair[..1], 3, |inner| Ok(vec![sum(&inner[0], &x)?]))?;
            Ok(vec![pair[1].clone(), grown[0].clone()])
        })?;
        let chosen = keeps.branch(
            || Ok(vec![pair[1].clone()]),
            || Ok(vec![sum(&pair[1], &pair[1])?]),
        )?;
        builder.output("a", &pair[0]);
        builder.output("b", &chosen[0]);
        builder.update(&total, &sum(&total, &x)?)?;
        builder.finish()
    };
    build().unwrap().into()
}

const X: [i8; 2] = [1, -3];

pub fn inputs(count: usize, keeps: bool) -> Vec<Array> {
    let flags = [0, 1, 2].map(|index| Bool::from(index < count));
    [
        Array::new(&X, &[2]),
        Array::new(&flags, &[3]),
        Array::new(&[Bool::from(keeps)], &[]),
    ]
    .map(Result::unwrap)
    .into()
}

/// The outputs after `earlier` successful runs.
pub fn expected(count: usize, keeps: bool, earlier: i8) -> Vec<Array> {
    let lanes = [(X[0], 10), (X[1], 20)].map(|(x, total)| {
        let (a, b) = (0..count).fold((x, total + earlier * x), |(a, b), _| {
            (b, a + count as i8 * x)
        });
        [a, if keeps { b } else { 2 * b }]
    });
    [0, 1]
        .map(|output| Array::new(&lanes.map(|lane| lane[output]), &[2]).unwrap())
        .into()
}
