//! Open dimensions, state, users' operators, and models that must be refused.

use tensorplan::formats::{CustomOperators, decode_model_with, saved};
use tensorplan::{Array, Bindings, Device, Program};
use tensorplan_tests::cases::Archive;
use tensorplan_tests::devices;

fn program(name: &str) -> tensorplan::Result<Program> {
    Program::from_bytes(Archive::named("faults").model(name))
}

fn run(program: &Program, elements: &[i8], shape: &[usize]) -> Array {
    let inputs = [Array::new(elements, shape).unwrap()];
    devices::run(program, &Device::portable(), &inputs)
        .unwrap()
        .remove(0)
}

#[test]
fn all_missing_operators_are_listed_at_once() {
    let message = program("unsupported").unwrap_err().to_string();
    for part in [
        "the custom operator \"Twice\" (node 0)",
        "UNIQUE (2 nodes, from node 1)",
        "ATAN2 on i8, which takes float (node 3)",
    ] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn a_node_that_contradicts_its_file_is_named() {
    let message = program("misdeclared").unwrap_err().to_string();
    assert_eq!(
        message,
        "node 0 \"t1\" (RELU): it gives i8[4], but the file declares i8[5]"
    );
}

#[test]
fn a_subgraph_that_calls_itself_is_refused() {
    let message = program("recursive").unwrap_err().to_string();
    assert!(
        message.ends_with("subgraphs nest more than 16 deep"),
        "{message}"
    );
}

#[test]
fn a_users_operator_gets_its_options_and_may_replace_a_builtin_one() {
    let archive = Archive::named("faults");
    let custom = CustomOperators::default()
        .with("Times", |node| {
            Ok(vec![node.input(0)?.mul(node.options[0])?])
        })
        .with("SUB", |node| Ok(vec![node.input(0)?.add(node.input(1)?)?]));
    let load = |name| Program::from(decode_model_with(archive.model(name), &custom).unwrap());
    assert_eq!(
        run(&load("custom"), &[1, 2, 3, 4], &[4]).bytes(),
        [3, 6, 9, 12]
    );
    assert_eq!(run(&load("broadcast"), &[5, 7], &[1, 2]).bytes(), [6, 8]);
}

#[test]
fn open_axes_take_their_sizes_from_the_input() {
    let (plain, strided) = (program("open").unwrap(), program("open_strided").unwrap());
    assert_eq!(
        plain.inputs()[0].tensor_type.to_string(),
        "i8[batch, axis_1, axis_2, 1]"
    );
    // Each result counts the pixels under a window of three by three.
    assert_eq!(
        run(&plain, &[1; 6], &[2, 1, 3, 1]).bytes(),
        [2, 3, 2, 2, 3, 2]
    );
    // With a stride, the padding depends on the size.
    assert_eq!(run(&strided, &[1; 12], &[1, 4, 3, 1]).bytes(), [6, 6, 4, 4]);
    assert_eq!(run(&strided, &[1; 5], &[1, 5, 1, 1]).bytes(), [2, 3, 2]);
}

#[test]
fn only_the_batch_has_a_default_size() {
    let program = program("open").unwrap();
    let message = program
        .function()
        .specialize(&Bindings::new())
        .unwrap_err()
        .to_string();
    assert_eq!(message, "the dimension `axis_1` has no size");
    let sizes = [("axis_1".to_owned(), 4), ("axis_2".to_owned(), 5)].into();
    assert_eq!(
        program.function().specialize(&sizes).unwrap().outputs[0]
            .tensor_type
            .shape,
        [1, 4, 5, 1]
    );
}

#[test]
fn state_changes_from_run_to_run_and_survives_saving() {
    let archive = Archive::named("operators");
    for start in [
        "SVDF.int8",
        "UNIDIRECTIONAL_SEQUENCE_LSTM.int16",
        "WHILE.int32",
    ] {
        let expectation = archive.expectation(archive.find(start));
        let mut file = Vec::new();
        saved::encode(expectation.program.as_ref().unwrap().function(), &mut file).unwrap();
        let compiled = Program::from_bytes(&file)
            .unwrap()
            .compile(&Device::portable())
            .unwrap();
        let (mut session, call) = (compiled.session().unwrap(), &expectation.calls[0]);
        let (inputs, mut outputs) = (Vec::from_iter(&call.inputs), call.outputs.clone());
        for is_initial in [true, false, false] {
            session.run_into(&inputs, &mut outputs).unwrap();
            assert_eq!(outputs == call.outputs, is_initial, "{start}");
        }
    }
}
