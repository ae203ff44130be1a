//! Real firmware, booted in QEMU.

use object::{Object, ObjectSymbol};
use std::fs;
use std::path::Path;
use std::process::{Command, Output};
use tensorplan::core::Chip;
use tensorplan::{Array, Bindings, Device, Program};
use tensorplan_cli::qemu::{Firmware, Measures};
use tensorplan_tests::cases::{Archive, Case, Expectation};
use tensorplan_tests::conformance::assert_side_by_side;
use tensorplan_tests::int8_layers::Layers;
use tensorplan_tests::{cases, control_program, devices, float_program, functions, rounds};

fn cortex_m4(program: &Program) -> Firmware {
    Firmware::new(program, &Bindings::new(), Chip::CortexM4).unwrap()
}

fn boot(program: &Program, inputs: &[Array]) -> (Vec<Array>, Measures) {
    measure(&cortex_m4(program), &Vec::from_iter(inputs))
}

/// The outputs and costs of a run, which must stay within what the report states.
fn measure(firmware: &Firmware, inputs: &[&Array]) -> (Vec<Array>, Measures) {
    let (outputs, measures) = firmware.measure(inputs).unwrap();
    let report = firmware.report();
    assert!(
        measures.stack_bytes <= report.stack_bytes as u64,
        "{measures:?}"
    );
    assert!(
        measures.ram_bytes <= report.ram_bytes as u64,
        "{measures:?}"
    );
    assert!(
        report
            .flash_bytes
            .is_none_or(|bound| measures.flash_bytes <= bound as u64),
        "{measures:?} against {:?}",
        report.flash_bytes
    );
    (outputs, measures)
}

#[test]
fn random_layers_equal_the_naive_ones() {
    for seed in 100..105 {
        let layers = Layers::random(seed, 200);
        layers.assert_matches(&boot(&layers.program, &layers.inputs).0, "a Cortex-M4");
    }
}

/// Building takes far longer than running, so this many programs share an image.
/// With more than the usual effort, each has its own.
fn assert_on_cortex_m4(expectations: impl Iterator<Item = Expectation>, per_image: usize) {
    // The size of what WHERE gives depends on the data.
    let expectations =
        Vec::from_iter(expectations.filter(|expectation| !expectation.name.starts_with("WHERE")));
    for group in expectations.chunks(if rounds(1) > 1 { 1 } else { per_image }) {
        assert_side_by_side(group, |function, inputs| {
            measure(
                &Firmware::from_function(function, Chip::CortexM4).unwrap(),
                inputs,
            )
            .0
        });
    }
}

#[test]
fn every_tflite_model_gives_its_outputs() {
    assert_on_cortex_m4(
        cases::fixtures()
            .iter()
            .chain(&cases::corpus())
            .map(Case::expectation),
        76,
    );
}

#[test]
fn every_tflite_operator_gives_its_outputs() {
    let archives = ["operators", "keras"].map(Archive::named);
    assert_on_cortex_m4(archives.iter().flat_map(Archive::expectations), 500);
}

#[test]
fn the_onnx_models_of_the_corpus_give_their_outputs() {
    assert_on_cortex_m4(cases::onnx_corpus().iter().map(Case::expectation), 13);
}

#[test]
fn loops_branches_and_state_run_and_an_exhausted_bound_is_reported() {
    let inputs = control_program::inputs(3, false);
    assert_eq!(
        boot(&control_program::program(3), &inputs).0,
        control_program::expected(3, false, 0)
    );
    let error = cortex_m4(&control_program::program(2))
        .run(&Vec::from_iter(&inputs))
        .unwrap_err();
    assert!(error.to_string().contains("while"), "{error}");
}

#[test]
fn a_float_program_with_every_kernel_agrees_with_the_host() {
    let (program, inputs) = (float_program::program(), float_program::inputs());
    let expected = devices::run(&program, &Device::cpu().unwrap(), &inputs).unwrap();
    functions::assert_near(&boot(&program, &inputs).0[0], &expected[0], "a Cortex-M4");
}

#[test]
fn the_mlperf_models_take_less_than_with_tensorflow_lite_micro() {
    let Some(peer) = cases::test_data().and_then(|folder| fs::read(folder.join("tflm.json")).ok())
    else {
        return eprintln!("skipped: TENSORPLAN_TEST_DATA has no figures of the peer");
    };
    let peer: serde_json::Value = serde_json::from_slice(&peer).unwrap();
    let mut ratios = Vec::new();
    for case in cases::corpus()
        .iter()
        .filter(|case| case.name.starts_with("mlperf") && case.name.ends_with("int8"))
    {
        let theirs = |key: &str| peer[&case.name]["cortex-m4"][key].as_u64().unwrap();
        let ours = boot(&case.program().unwrap(), &case.inputs()).1;
        assert!(
            ours.instructions < theirs("instructions"),
            "{}: {ours:?}",
            case.name
        );
        assert!(
            ours.ram_bytes < theirs("ram_bytes") && ours.flash_bytes < theirs("flash_bytes"),
            "{}: {ours:?}",
            case.name
        );
        ratios.push(theirs("instructions") as f64 / ours.instructions as f64);
    }
    assert_eq!(ratios.len(), 5);
    assert!(
        ratios.iter().product::<f64>().powf(0.2) >= 2.0,
        "{ratios:?}"
    );
}

fn symbols_without_an_allocator(image: &[u8]) -> Vec<&str> {
    let names: Vec<_> = object::File::parse(image)
        .unwrap()
        .symbols()
        .map(|symbol| symbol.name().unwrap())
        .collect();
    assert_eq!(
        names
            .iter()
            .find(|name| name.contains("alloc") || name.contains("sbrk")),
        None
    );
    names
}

fn assert_links_no_allocator(image: &[u8]) {
    assert!(
        symbols_without_an_allocator(image)
            .iter()
            .any(|name| name.starts_with("tensorplan_conv")),
        "the DSP kernels are linked"
    );
}

#[test]
fn an_image_has_no_allocator() {
    assert_links_no_allocator(
        &cortex_m4(&cases::digits().program().unwrap())
            .image()
            .unwrap(),
    );
}

fn cargo(folder: &Path, arguments: &[&str]) -> (Output, String) {
    let target = cases::root().join("firmware-examples/target");
    let output = Command::new("cargo")
        .args(arguments)
        .current_dir(folder)
        .env("CARGO_TARGET_DIR", target)
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned();
    (output, text)
}

#[test]
fn the_example_boots_and_reads_its_digit() {
    let examples = cases::root().join("firmware-examples");
    let (output, text) = cargo(&examples.join("digits"), &["run", "--release"]);
    assert!(
        output.status.success() && text.contains("the digit is 7"),
        "{text}"
    );
    assert!(text.contains("for cortex-m4 with DSP kernels"), "{text}");
    assert_links_no_allocator(
        &fs::read(examples.join("target/thumbv7em-none-eabihf/release/digits")).unwrap(),
    );
}

#[test]
fn the_examples_that_are_written_in_rust_boot_and_need_no_allocator() {
    let examples = cases::root().join("firmware-examples");
    for (name, expected) in [
        ("kalman", "the speed is 2.0 m/s"),
        ("own-kernel", "the winner is Some(1)"),
        ("vibration", "the strongest tone is bin 5"),
    ] {
        let (output, text) = cargo(&examples.join(name), &["run", "--release"]);
        assert!(output.status.success() && text.contains(expected), "{text}");
        symbols_without_an_allocator(
            &fs::read(
                examples
                    .join("target/thumbv7em-none-eabihf/release")
                    .join(name),
            )
            .unwrap(),
        );
    }
}

#[test]
fn a_model_over_its_ram_limit_fails_the_build_and_names_the_peak() {
    let (folder, root) = (tempfile::tempdir().unwrap(), cases::root());
    let manifest = format!(
        "[package]\nname = 'too-small'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n[workspace]\n\
         [build-dependencies]\ntensorplan-build.path = {:?}",
        root.join("std-ext/build")
    );
    let script = format!(
        "fn main() -> Result<(), tensorplan_build::Error> {{ tensorplan_build::Model::new({:?}).max_ram(2048).generate().map(drop) }}",
        cases::digits().model()
    );
    let lock = fs::read_to_string(root.join("firmware-examples/Cargo.lock")).unwrap();
    for (name, contents) in [
        ("Cargo.toml", manifest),
        ("Cargo.lock", lock),
        ("build.rs", script),
        ("lib.rs", String::new()),
    ] {
        fs::write(folder.path().join(name), contents).unwrap();
    }
    let (output, text) = cargo(folder.path(), &["build", "--release"]);
    assert!(!output.status.success(), "{text}");
    assert!(
        text.contains("but the limit is 2048; the peak is at step 1, node 1 ")
            && text.contains("(DEPTHWISE_CONV_2D)"),
        "{text}"
    );
}
