//! Every operator gives what the format's runtimes give, and is in the manual.

use std::{env, fs};
use tensorplan::formats::tflite::supported_operators;
use tensorplan_tests::cases::{self, Archive};
use tensorplan_tests::conformance::assert_on_hosts;

#[test]
fn random_nodes_give_the_runtimes_outputs() {
    assert_on_hosts(Archive::named("operators").expectations());
}

#[test]
fn converted_keras_layers_give_the_runtimes_outputs() {
    assert_on_hosts(Archive::named("keras").expectations());
}

#[test]
fn every_operator_has_a_random_node() {
    let archive = Archive::named("operators");
    let is_untested = |name: &&str| {
        !archive
            .names()
            .any(|case| case.split('.').next() == Some(name))
    };
    let names = supported_operators()
        .into_iter()
        .map(|operator| operator.name);
    assert_eq!(Vec::from_iter(names.filter(is_untested)), [""; 0]);
}

#[test]
fn the_manual_has_the_importers_table() {
    const HEADER: &str = "| Operator | Data | Notes |\n|---|---|---|\n";
    let path = cases::root().join("docs/operators.md");
    let page = fs::read_to_string(&path).unwrap();
    let mut current = page[..page.find(HEADER).unwrap()].to_owned() + HEADER;
    for operator in supported_operators() {
        current += &format!(
            "| `{}` | {} | {} |\n",
            operator.name, operator.data, operator.note
        );
    }
    if env::var_os("TENSORPLAN_UPDATE_DOCS").is_some() {
        return fs::write(path, current).unwrap();
    }
    assert!(
        page == current,
        "run this test with TENSORPLAN_UPDATE_DOCS=1"
    );
}
