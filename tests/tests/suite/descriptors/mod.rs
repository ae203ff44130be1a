//! Every descriptor, for every dtype, on every backend, against naive loops.

mod indexing;
mod lines;
mod maps;
mod products;
mod spatial;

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

fn softmax(scores: &[f64]) -> Vec<f64> {
    let peak = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let total: f64 = scores.iter().map(|score| (score - peak).exp()).sum();
    scores
        .iter()
        .map(|score| (score - peak).exp() / total)
        .collect()
}

/// The dtype that products of `dtype` are stored in.
fn product_dtype(dtype: DType) -> DType {
    if dtype.is_integer() {
        accumulator(dtype)
    } else {
        dtype
    }
}
