//! Mistakes that other runtimes have shipped, on every device with fusion on and off.

use crate::models::{Graph, array, assert_refused, node, reals, single, vector};
use tensorplan::{Array, DType, Device, Interface, Options, Program};
use tensorplan_tests::devices;

#[track_caller]
fn assert_gives(graph: Graph, inputs: &[Array], expected: &[f64]) {
    let program = graph.program().unwrap();
    for device in devices::all() {
        for fuse in [true, false] {
            let options = Options {
                fuse,
                ..Options::new(Interface::Host)
            };
            let got = reals(&devices::run_with(&program, &device, options, inputs).unwrap()[0]);
            let is_near = |(got, expected): (&f64, &f64)| {
                (got - expected).abs() < 1e-6 || got.is_nan() && expected.is_nan()
            };
            assert!(
                got.len() == expected.len() && got.iter().zip(expected).all(is_near),
                "{got:?} on {device}"
            );
        }
    }
}

#[track_caller]
fn assert_node_gives(node: crate::models::Message, inputs: &[Array], expected: &[f64]) {
    assert_gives(single(node, inputs), inputs, expected);
}

#[test]
fn quantising_rounds_ties_to_even_before_the_zero_point() {
    let inputs = [
        vector(&[0.5f32, 1.5, 2.5, -0.5]),
        array(&[1f32], &[]),
        array(&[1u8], &[]),
    ];
    assert_node_gives(
        node("y = QuantizeLinear a b c"),
        &inputs,
        &[1.0, 3.0, 3.0, 1.0],
    );
}

#[test]
fn dequantised_products_are_integer_products_that_round_once_and_to_even() {
    let inputs = [array(&[5i8, 10, 6, -2], &[4, 1])];
    let graph = Graph::default().input("x", DType::I8, "4 1")
        .constant("w", array(&[1i8, 2], &[1, 2])).constant("scales", vector(&[1f32, 0.5]))
        .constant("one", array(&[1f32], &[])).constant("four", array(&[4f32], &[])).constant("zero", array(&[0i8], &[]))
        .nodes("a = DequantizeLinear x one; b = DequantizeLinear w scales; c = MatMul a b; y = QuantizeLinear c four zero");
    assert_gives(
        graph.clone(),
        &inputs,
        &[1.0, 1.0, 2.0, 2.0, 2.0, 2.0, 0.0, 0.0],
    );

    let program = graph.program().unwrap();
    let graph = &program.function().graph;
    let product = graph
        .nodes
        .iter()
        .find(|node| node.op == tensorplan::graph::ir::Op::MatMul)
        .unwrap();
    assert!(
        product
            .inputs
            .iter()
            .all(|&factor| graph[factor].dtype == DType::I8)
    );
}

#[test]
fn padding_of_an_integer_convolution_is_the_zero_point() {
    let inputs = [
        array(&[5i8, 6], &[1, 1, 2]),
        array(&[1i8], &[1, 1, 1]),
        array(&[-7i8], &[]),
    ];
    assert_node_gives(
        node("y = ConvInteger a b c").with_integers("pads", &[1, 1]),
        &inputs,
        &[0.0, 12.0, 13.0, 0.0],
    );
}

#[test]
fn integer_division_truncates_and_remainders_follow_fmod() {
    let [dividends, twos, threes] = [[-7i32, 7], [2, -2], [3, -3]].map(|pair| vector(&pair));
    assert_node_gives(
        node("y = Div a b"),
        &[dividends.clone(), twos],
        &[-3.0, -3.0],
    );
    let inputs = [dividends, threes];
    assert_node_gives(node("y = Mod a b"), &inputs, &[2.0, -2.0]);
    assert_node_gives(
        node("y = Mod a b").with_integer("fmod", 1),
        &inputs,
        &[-1.0, 1.0],
    );
}

#[test]
fn windows_pad_at_the_right_end_and_group_their_filters() {
    let same = node("y = Conv a b")
        .with_text("auto_pad", "SAME_UPPER")
        .with_integers("strides", &[2, 2]);
    assert_node_gives(
        same,
        &[
            array(&[1f32; 12], &[1, 1, 4, 3]),
            array(&[1f32; 9], &[1, 1, 3, 3]),
        ],
        &[6.0, 6.0, 4.0, 4.0],
    );

    let transposed = node("y = ConvTranspose a b")
        .with_integers("strides", &[2])
        .with_integers("pads", &[1, 1]);
    assert_node_gives(
        transposed,
        &[
            array(&[1f32, 2.0], &[1, 1, 2]),
            array(&[1f32, 2.0, 3.0, 4.0], &[1, 1, 4]),
        ],
        &[2.0, 5.0, 8.0, 6.0],
    );

    let planes = |count: u8, shape: &[usize]| {
        array(
            &Vec::from_iter((1..=count).flat_map(|plane| [f32::from(plane); 9])),
            shape,
        )
    };
    let inputs = [planes(2, &[1, 2, 3, 3]), planes(4, &[4, 1, 3, 3])];
    assert_node_gives(
        node("y = Conv a b").with_integer("group", 2),
        &inputs,
        &[9.0, 18.0, 54.0, 72.0],
    );
}

#[test]
fn products_may_be_one_column_or_empty() {
    let inputs = [
        array(&[1f32, 0.0, 0.0, 1.0], &[2, 2]),
        array(&[1f32, 2.0], &[2, 1]),
        vector(&[-1f32]),
    ];
    assert_gives(
        single(node("p = Gemm a b c"), &inputs).nodes("y = Tanh p"),
        &inputs,
        &[0.0, 0.761594],
    );

    let zeros = |shape: [usize; 2]| Array::zeros(DType::F32, &shape).unwrap();
    assert_node_gives(
        node("y = MatMul a b"),
        &[zeros([2, 0]), zeros([0, 2])],
        &[0.0; 4],
    );
    assert_refused(
        single(node("y = MatMul a b"), &[zeros([2, 0]), zeros([1, 2])]).program(),
        "(MatMul): matmul: shapes [2, 0] and [1, 2]",
    );
}

#[test]
fn operands_keep_their_order_and_extremes_survive() {
    assert_node_gives(
        node("y = Sub a b"),
        &[array(&[5f32, 7.0], &[1, 2]), vector(&[1f32])],
        &[4.0, 6.0],
    );
    assert_node_gives(
        node("y = Gelu a").with_text("approximate", "tanh"),
        &[vector(&[-14f32, 14.0])],
        &[0.0, 14.0],
    );
    let inputs = [vector(&[1.0, f32::NAN, 3.0])];
    assert_node_gives(node("y = ReduceMax a"), &inputs, &[f64::NAN]);
    assert_node_gives(node("y = ArgMax a"), &inputs, &[1.0]);
}

#[test]
fn a_fully_masked_row_of_attention_is_zero_but_of_a_softmax_is_nan() {
    let (ones, hidden) = (array(&[1f32; 2], &[1, 1, 2, 1]), f32::NEG_INFINITY);
    assert_node_gives(
        node("y = Attention a a a b"),
        &[ones, array(&[0.0, 0.0, hidden, hidden], &[2, 2])],
        &[1.0, 0.0],
    );
    assert_node_gives(
        node("y = Softmax a"),
        &[vector(&[hidden; 2])],
        &[f64::NAN; 2],
    );
}

#[test]
fn einsum_takes_diagonals() {
    let inputs = [array(&Vec::from_iter((0..8u8).map(f32::from)), &[2, 2, 2])];
    assert_node_gives(
        node("y = Einsum a").with_text("equation", "iij->i"),
        &inputs,
        &[1.0, 13.0],
    );
}

#[test]
fn a_model_s_bytes_may_have_any_alignment() {
    let file = Graph::default()
        .constant("w", vector(&[1i64, -2, 3]))
        .nodes("y = Neg w")
        .file(13)
        .0;
    for offset in 1..16 {
        let program =
            Program::from_bytes(&[&vec![0; offset], &file[..]].concat()[offset..]).unwrap();
        assert_eq!(
            devices::run(&program, &Device::portable(), &[]).unwrap(),
            [vector(&[-1i64, 2, -3])]
        );
    }
}
