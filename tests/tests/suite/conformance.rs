//! Models give the outputs that TensorFlow Lite Micro gave.

use tensorplan::{Error, Interface, Options};
use tensorplan_formats::{Error as FileError, Fault};
use tensorplan_tests::{cases, devices};

#[test]
fn every_model_is_bit_exact_or_is_refused_for_its_operators() {
    let (devices, mut passed) = (devices::all(), Vec::new());
    let plain = Options {
        fuse: false,
        reuse_buffers: false,
        ..Options::new(Interface::Host)
    };
    for case in cases::fixtures().into_iter().chain(cases::corpus()) {
        let program = match case.program() {
            Err(Error::File(FileError::Decode {
                fault: Fault::UnsupportedOperators(_),
                ..
            })) => continue,
            program => program.unwrap(),
        };
        let (inputs, expected) = (case.inputs(), case.outputs());
        for device in &devices {
            assert!(
                devices::run(&program, device, &inputs).unwrap() == expected,
                "{} on {device}",
                case.name
            );
        }
        assert!(
            devices::run_with(&program, &devices[2], plain, &inputs).unwrap() == expected,
            "{} unfused",
            case.name
        );
        passed.push(case.name);
    }
    let is_required = |name: &str| {
        name == "digits"
            || name.starts_with("random")
            || name == "micro_speech_int8"
            || name.starts_with("mlperf") && name.ends_with("int8")
    };
    for case in cases::fixtures()
        .iter()
        .chain(&cases::corpus())
        .filter(|case| is_required(&case.name))
    {
        assert!(passed.contains(&case.name), "{} was refused", case.name);
    }
}

#[test]
fn the_docs_list_exactly_the_operators_that_are_imported() {
    let page = std::fs::read_to_string(cases::root().join("docs/operators.md")).unwrap();
    let rows = page
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    assert_eq!(
        Vec::from_iter(rows),
        Vec::from_iter(tensorplan_formats::tflite::operator_names())
    );
}
