//! Models that cannot be imported, and operators that users supply.

use crate::models::{Graph, Message, array, assert_refused, node, single, vector};
use tensorplan::formats::decode_model_with;
use tensorplan::{Array, CustomOperators, DType, Device, Program};
use tensorplan_tests::devices;

fn with_x() -> Graph {
    Graph::default().input("x", DType::F32, "2")
}

/// `body` goes from `a` to `b`.
fn function(name: &str, body: &str) -> Message {
    let header = Message::default()
        .bytes(1, name)
        .bytes(10, "local")
        .bytes(4, "a")
        .bytes(5, "b");
    body.split(';').fold(header, |function, text| {
        function.bytes(7, node(text.trim()))
    })
}

fn branching(inside: Graph) -> Message {
    node("y = If x")
        .with_graph("then_branch", inside.output("y"))
        .with_graph("else_branch", Graph::default().output("x"))
}

#[test]
fn all_missing_operators_are_listed_at_once_wherever_they_are() {
    let graph = with_x()
        .nodes("p = First x; q = my.Second p; r = First q; s = local.Outer r")
        .node(branching(Graph::default().nodes("y = Third s")));
    let file = graph
        .file(21)
        .bytes(25, function("Outer", "b = Fourth a"))
        .bytes(25, function("Unused", "b = Fifth a"));
    assert_refused(
        Program::from_bytes(&file.0),
        "\n  First (2 nodes, from node 0)\n  Fourth (node 3)\n  Third (node 4)\n  my.Second (node 1)\ndocs",
    );
}

#[test]
fn a_user_s_operator_gets_its_inputs_and_attributes_and_replaces_a_built_in_one() {
    let operators = CustomOperators::default()
        .with("my.Scale", |node| {
            Ok(vec![node.input(0)?.mul(node.integer("by").unwrap())?])
        })
        .with("Relu", |node| Ok(vec![node.input(0)?.neg()?]));
    let import = |graph: Graph| {
        decode_model_with(&graph.file(21).0, &operators)
            .map(Program::from)
            .map_err(Into::into)
    };
    let program = import(
        with_x()
            .node(node("p = my.Scale x").with_integer("by", 3))
            .nodes("y = Relu p"),
    )
    .unwrap();
    assert_eq!(
        devices::run(&program, &Device::portable(), &[vector(&[1f32, -2.0])]).unwrap(),
        [vector(&[-3f32, 6.0])]
    );
    assert_refused(
        import(with_x().nodes("y = Relu")),
        "node 0 \"y\" (Relu): input 0 is missing",
    );
    assert_refused(
        import(with_x().nodes("y z = Relu x")),
        "its output 1 is not supported",
    );
}

#[test]
fn errors_name_the_node_and_the_cause() {
    let zeros = |shape: &[usize]| Array::zeros(DType::F32, shape).unwrap();
    let conv = single(
        node("y = Conv a b").bytes(3, "conv_3"),
        &[zeros(&[1, 16, 4]), zeros(&[1, 8, 1])],
    );
    assert_refused(
        conv.program(),
        "node 0 \"conv_3\" (Conv): weights have 8 input channels, but the input has 16",
    );
    assert_refused(
        with_x().nodes("y = Relu z; z = Relu x").program(),
        "\"z\" is read before anything writes it",
    );
    assert_refused(
        with_x()
            .node(node("y = Softmax x").with_text("axis", "0"))
            .program(),
        "the attribute axis must have the type Integer",
    );
    assert_refused(
        with_x()
            .node(node("y = Cast x").with_integer("to", 8))
            .program(),
        "the element type STRING is not supported",
    );
    let unknown = node("y = com.microsoft.MultiHeadAttention x x x").with_integer("novelty", 1);
    assert_refused(
        with_x().node(unknown).program(),
        "the attribute novelty is not supported",
    );
}

#[test]
fn an_index_out_of_bounds_on_any_axis_is_an_error_of_the_run() {
    let inputs = [array(&[0f32; 6], &[2, 3]), array(&[0i64, 3], &[1, 2])];
    let program = single(node("y = GatherND a b"), &inputs).program().unwrap();
    assert_refused(
        devices::run(&program, &Device::portable(), &inputs),
        "(GatherND): step",
    );
}

#[test]
fn opsets_whose_meaning_is_unknown_are_refused() {
    assert_refused(
        Program::from_bytes(&with_x().nodes("y = Relu x").file(30).0),
        "the model has opset 30",
    );
    let old = with_x().node(node("y = Add x x").with_integer("broadcast", 1));
    assert_refused(
        Program::from_bytes(&old.file(6).0),
        "onnx.version_converter",
    );
}

#[test]
fn recursion_nesting_and_growth_are_bounded() {
    let calling = |name: &str| with_x().nodes(&format!("y = local.{name} x")).file(21);
    assert_refused(
        Program::from_bytes(
            &calling("Own")
                .bytes(25, function("Own", "b = local.Own a"))
                .0,
        ),
        "nest more than 32 deep",
    );

    let doubling = (0..30).fold(
        calling("F30").bytes(25, function("F0", "b = Identity a")),
        |file, level| {
            file.bytes(
                25,
                function(
                    &format!("F{}", level + 1),
                    &format!("c = local.F{level} a; b = local.F{level} c"),
                ),
            )
        },
    );
    assert_refused(Program::from_bytes(&doubling.0), "over 500000 nodes");

    let nested = (0..200).fold(Graph::default().nodes("y = Relu x"), |inside, _| {
        Graph::default().node(branching(inside))
    });
    assert_refused(nested.program(), "recursion limit");
}
