//! Model files for the kinds of mistake that other runtimes have shipped. Unless a test says
//! otherwise, scales are one and zero points zero.

use tensorplan::{Array, Program};
use tensorplan_tests::cases::{Archive, Call, Expectation};
use tensorplan_tests::conformance::assert_on_hosts;

/// The model of this name in `scripts/tflite_faults.py`.
fn check(name: &str, input: &[i8], expected: &[i8]) {
    let program = Program::from_bytes(Archive::named("faults").model(name)).unwrap();
    let [inputs, outputs] =
        [(input, program.inputs()), (expected, program.outputs())].map(|(elements, ports)| {
            let shape = ports[0].tensor_type.specialize(&[].into()).unwrap().shape;
            vec![Array::new(elements, &shape).unwrap()]
        });
    assert_on_hosts([Expectation {
        name: name.to_owned(),
        program: Ok(program),
        calls: vec![Call { inputs, outputs }],
        tolerance: [0.0; 2],
    }]);
}

#[test]
fn five_over_an_output_scale_of_four_rounds_twice() {
    check("rounds_twice", &[5], &[2]);
}

#[test]
fn each_channel_of_a_fully_connected_layer_has_its_scale() {
    check("per_channel", &[4], &[8, 4]);
}

#[test]
fn vector_tails_are_summed() {
    check("tails", &[1, 2, 3, 4, 5, 6, 7, 8, 9], &[45, 5]);
}

#[test]
fn a_bias_of_index_minus_one_is_absent() {
    check("absent_bias", &[1, 2], &[11]);
}

#[test]
fn space_to_batch_pads_with_the_zero_point() {
    check("pads", &[5, 6], &[-7, 6, 5, -7]);
}

#[test]
fn a_long_softmax_does_not_overflow() {
    check("long_softmax", &[0; 1024], &[-128; 1024]);
}

#[test]
fn odd_same_padding_goes_at_the_end() {
    check("trailing", &[1; 12], &[6, 6, 4, 4]);
}

#[test]
fn a_transposed_convolution_pads_by_less_than_its_stride() {
    check("transposed", &[1, 2], &[2, 5, 8, 6]);
}

#[test]
fn a_depth_multiplier_keeps_filters_with_their_channel() {
    check("multiplier", &[[1, 2]; 9].concat(), &[9, 18, 54, 72]);
}

#[test]
fn broadcasting_keeps_the_operands_in_order() {
    check("broadcast", &[5, 7], &[4, 6]);
}

#[test]
fn sums_take_the_zero_point_of_five_off_each_term_once() {
    check("cumsum", &[6, 7, 8], &[1, 3, 6]);
    check("add_n", &[6, 7, 8], &[1, 3, 5]);
}
