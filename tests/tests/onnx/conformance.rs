//! Models give the outputs that ONNX's tests and ONNX Runtime expect.

use clap::Parser;
use std::ffi::OsString;
use std::path::Path;
use std::{env, fs};
use tensorplan::core::Chip;
use tensorplan::{Array, Bindings, Device};
use tensorplan_cli::qemu::Firmware;
use tensorplan_tests::cases::{Case, root};
use tensorplan_tests::devices;

/// The node tests that are refused: how their names start, and what the error must say.
const REFUSED: &[(&str, &str)] = &[
    (
        "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
        "(AveragePool): ONNX and ONNX Runtime disagree",
    ),
    ("bernoulli_double_expanded", "RandomUniformLike (node 0)"),
    ("bernoulli_expanded", "RandomUniformLike (node 0)"),
    ("bernoulli_seed_expanded", "RandomUniformLike (node 0)"),
    ("bernoulli", "Bernoulli (node 0)"),
    ("dequantizepacked", "DequantizePacked (node 0)"),
    ("image_decoder", "ImageDecoder (node 0)"),
];

/// The node tests whose expected values have more rounding error than their tolerance allows,
/// with the absolute tolerance that covers it. They do not count as passed.
const ROUNDED: &[(&str, f64)] = &[
    // It expects 1.9e-7 where the exact result is zero.
    ("dft_inverse", 1e-6),
    // It rounds to `f16` inside its softmax.
    ("attention_4d_causal_fp16_expanded", 5e-4),
];

fn refusal(case: &Case) -> Option<&'static str> {
    let name = case.name.as_str();
    if name.starts_with("bitcast") && name.contains("float") {
        Some("(BitCast): reading the bits of floats is not supported")
    } else if name.starts_with("training_dropout") && !name.contains("zero_ratio") {
        Some("(Dropout): dropout in training mode is random")
    } else {
        REFUSED
            .iter()
            .find(|(start, _)| name.starts_with(start))
            .map(|&(_, cause)| cause)
    }
}

fn extra_tolerance(case: &Case) -> Option<f64> {
    ROUNDED
        .iter()
        .find(|(start, _)| case.name.starts_with(start))
        .map(|&(_, tolerance)| tolerance)
}

fn cases_in(folder: &Path) -> Vec<Case> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap());
    entries
        .map(|entry| Case {
            name: entry.file_name().into_string().unwrap(),
            folder: entry.path(),
        })
        .collect()
}

/// The first way in which `outputs` are not the expected ones. Only floats have a tolerance.
fn difference(case: &Case, outputs: &[Array]) -> Option<String> {
    let facts: serde_json::Value =
        serde_json::from_slice(&fs::read(case.folder.join("case.json")).unwrap()).unwrap();
    let [atol, rtol] = ["atol", "rtol"].map(|key| facts[key].as_f64().unwrap());
    let atol = atol + extra_tolerance(case).unwrap_or(0.0);
    let is_near = |got: f64, expected: f64| {
        got.is_nan() && expected.is_nan()
            || expected.is_finite() && (got - expected).abs() <= atol + rtol * expected.abs()
    };

    let expected = case.outputs();
    let [got_types, expected_types] =
        [outputs, &expected].map(|arrays| Vec::from_iter(arrays.iter().map(Array::tensor_type)));
    if got_types != expected_types {
        return Some(format!(
            "the outputs are {got_types:?}, not {expected_types:?}"
        ));
    }
    outputs
        .iter()
        .zip(&expected)
        .enumerate()
        .find_map(|(index, (output, expected))| {
            let mut pairs = output.scalars().zip(expected.scalars()).enumerate();
            let (position, (got, expected)) = pairs.find(|(_, (a, b))| {
                a != b && !(output.dtype().is_float() && is_near(a.real(), b.real()))
            })?;
            Some(format!(
                "output {index} has {got:?} at {position}, not {expected:?}"
            ))
        })
}

/// The cases that a script has written under `target`.
fn generated(name: &str) -> Vec<Case> {
    let folder = root().join("target").join(name);
    assert!(folder.exists(), "scripts/setup makes {}", folder.display());
    cases_in(&folder)
}

/// What `tensorplan run` writes.
fn run_command(case: &Case) -> Result<Vec<Array>, String> {
    let folder = tempfile::tempdir().unwrap();
    let mut arguments: Vec<OsString> = vec![
        "tensorplan".into(),
        "run".into(),
        case.model().into(),
        "--output-dir".into(),
        folder.path().into(),
    ];
    let inputs = (0..)
        .map(|index| case.folder.join(format!("input_{index}.npy")))
        .take_while(|file| file.exists());
    arguments.extend(inputs.flat_map(|file| ["--input".into(), file.into()]));
    tensorplan_cli::Cli::parse_from(arguments)
        .execute(&mut Vec::new())
        .map_err(|error| format!("{error:#}"))?;
    Ok(Case {
        name: String::new(),
        folder: folder.path().into(),
    }
    .outputs())
}

/// What is wrong with a case, on the portable device through the API, or on the CPU through the command.
fn fault(case: &Case) -> Option<String> {
    let api = || {
        case.program()
            .and_then(|program| devices::run(&program, &Device::portable(), &case.inputs()))
            .map_err(|error| error.to_string())
    };
    let ways: [(&str, &dyn Fn() -> _); 2] =
        [("the API", &api), ("the command", &|| run_command(case))];
    ways.into_iter().find_map(|(way, run)| {
        let fault = match (run(), refusal(case)) {
            (Ok(outputs), None) => difference(case, &outputs)?,
            (Err(error), Some(cause)) if error.contains(cause) => return None,
            (Err(error), _) => error,
            (Ok(_), Some(_)) => "it is no longer refused".into(),
        };
        Some(format!("{}, through {way}: {fault}", case.name))
    })
}

fn assert_faultless(faults: impl Iterator<Item = String>) {
    let faults = Vec::from_iter(faults);
    assert!(
        faults.is_empty(),
        "{} faults:\n{}",
        faults.len(),
        faults.join("\n")
    );
}

#[test]
fn onnx_node_tests_pass_or_are_refused_by_name() {
    let cases = generated("onnx-node-tests");
    assert_faultless(cases.iter().filter_map(fault));
    let passed = cases
        .iter()
        .filter(|case| refusal(case).is_none() && extra_tolerance(case).is_none())
        .count();
    assert_eq!(
        (passed, cases.len()),
        (1914, 1948),
        "docs/onnx.md gives these counts"
    );
}

#[test]
fn random_nodes_and_control_flow_match_onnx_runtime() {
    let cases = generated("onnx-random-tests");
    assert!(cases.len() > 500);
    assert_faultless(cases.iter().filter_map(fault));
}

#[test]
fn a_loop_with_open_sizes_and_integer_convolutions_run_as_firmware() {
    let mut cases = generated("onnx-random-tests");
    cases.sort_by(|a, b| a.name.cmp(&b.name));
    for kind in ["loop_over_rows", "_QLinearConv"] {
        let case = cases.iter().find(|case| case.name.contains(kind)).unwrap();
        let (program, inputs) = (case.program().unwrap(), case.inputs());
        let bindings = program
            .bind(
                &Vec::from_iter(inputs.iter().map(Array::tensor_type)),
                Bindings::new(),
            )
            .unwrap();
        let firmware = Firmware::new(&program, &bindings, Chip::CortexM4).unwrap();
        assert_eq!(
            difference(case, &firmware.run(&Vec::from_iter(&inputs)).unwrap()),
            None,
            "{}",
            case.name
        );
    }
}

#[test]
#[ignore = "TENSORPLAN_TEST_MODELS must name a folder that scripts/export_models.py has filled"]
fn pretrained_models_match_onnx_runtime() {
    let cases = cases_in(env::var_os("TENSORPLAN_TEST_MODELS").unwrap().as_ref());
    assert_faultless(cases.iter().filter_map(|case| {
        let fault = run_command(case).map_or_else(Some, |outputs| difference(case, &outputs))?;
        Some(format!("{}: {fault}", case.name))
    }));
}

/// With `TENSORPLAN_UPDATE_DOCS` set, this writes the table.
#[test]
fn the_manual_has_the_importers_own_table_of_operators() {
    let path = root().join("docs/onnx.md");
    let page = fs::read_to_string(&path).unwrap();
    let expected = page[..page.find("| Operators |").unwrap()].to_owned()
        + &tensorplan::formats::onnx::operator_table();
    if env::var_os("TENSORPLAN_UPDATE_DOCS").is_some() {
        fs::write(&path, &expected).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == expected,
        "run this test with TENSORPLAN_UPDATE_DOCS=1"
    );
}
