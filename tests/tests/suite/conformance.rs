//! Whole models give the outputs that their formats' own runtimes gave.

use tensorplan_tests::cases::{self, Case};
use tensorplan_tests::conformance::assert_on_hosts;

#[test]
fn every_tflite_model_gives_its_outputs() {
    assert_on_hosts(
        cases::fixtures()
            .iter()
            .chain(&cases::corpus())
            .map(Case::expectation),
    );
}

#[test]
fn every_onnx_model_of_the_corpus_gives_its_outputs() {
    assert_on_hosts(cases::onnx_corpus().iter().map(Case::expectation));
}
