//! The subcommands, on the digits model.

use crate::folder::Folder;
use std::fs;
use tensorplan::{DType, npy};

#[test]
fn run_prints_the_prediction_and_writes_the_output_on_every_device() {
    let folder = Folder::new();
    for (index, device) in ["cpu", "cpu --threads 1", "portable", "qemu:cortex-m4"]
        .iter()
        .enumerate()
    {
        let summary = folder.succeeds(&format!(
            "run model.tflite --input image=in.npy --output-dir out{index} --device {device}"
        ));
        assert!(summary.contains("argmax: 7"), "{summary}");
        let [written, expected] = [&format!("out{index}/output_0.npy"), "expected.npy"]
            .map(|name| npy::decode(&folder.read(name)).unwrap());
        assert_eq!(written, expected);
    }
}

#[test]
fn bad_models_are_refused_by_name() {
    let folder = Folder::new();
    folder.write("cut.tflite", &folder.read("model.tflite")[..3000]);
    folder.write("empty.tflite", &[]);
    for command in [
        "run --input in.npy --output-dir out",
        "bench",
        "inspect",
        "verify",
        "compile --target cortex-m4 --emit rust --output out.rs",
    ] {
        folder.fails(
            &format!("{command} cut.tflite"),
            &["cut.tflite", "truncated"],
        );
        folder.fails(
            &format!("{command} empty.tflite"),
            &["empty.tflite", "not a TensorFlow Lite model"],
        );
        folder.fails(
            &format!("{command} expected.npy"),
            &["expected.npy", "not a TensorFlow Lite model"],
        );
        folder.fails(&format!("{command} absent.tflite"), &["absent.tflite"]);
    }
}

#[test]
fn bad_inputs_are_refused_by_name() {
    let folder = Folder::new();
    folder.write_zeros("flat.npy", DType::I8, &[64]);
    folder.write("cut.npy", &folder.read("in.npy")[..150]);
    let run = "run model.tflite --output-dir out";
    folder.fails(
        &format!("{run} --input flat.npy"),
        &[
            "flat.npy",
            "must be i8[1, 8, 8, 1], but this has the shape [64]",
        ],
    );
    folder.fails(&format!("{run} --input cut.npy"), &["cut.npy", "truncated"]);
    folder.fails(
        &format!("{run} --input picture=in.npy"),
        &["no input \"picture\"", "image"],
    );
    folder.fails(
        &format!("{run} --input in.npy --input in.npy"),
        &["in.npy is one too many"],
    );
    folder.fails(
        &format!("{run} --input in.npy --dim batch=2"),
        &["\"batch\""],
    );
    folder.fails(run, &["\"image\" is missing", "--input"]);
    folder.fails(
        "run model.tflite --input in.npy --output-dir in.npy",
        &["in.npy/output_0.npy"],
    );
}

#[test]
fn wrong_usage_has_status_two() {
    let folder = Folder::new();
    for line in [
        "run",
        "run model.tflite --device toaster",
        "bench model.tflite --threads 0",
        "inspect model.tflite --target z80",
    ] {
        assert_eq!(folder.call(line).status, 2, "{line}");
    }
}

#[test]
fn verify_says_what_it_compared_and_finds_a_difference() {
    let folder = Folder::new();
    assert!(
        folder
            .succeeds("verify model.tflite")
            .contains("leaves the importer unchecked")
    );
    assert!(
        folder
            .succeeds("verify model.tflite --input in.npy --expect expected.npy")
            .contains("atol 0 + rtol 0; worst error 0")
    );
    folder.write_zeros("zeros.npy", DType::I8, &[1, 10]);
    let outcome = folder
        .call("verify model.tflite --input in.npy --expect zeros.npy --device qemu:cortex-m4");
    assert_eq!(outcome.status, 1);
    assert!(
        outcome.stdout.contains("worst error 128 at element 0")
            && outcome.stdout.contains("no step differs"),
        "{}",
        outcome.stdout
    );
    folder.succeeds("verify model.tflite --input in.npy --expect zeros.npy --atol 128");
    folder.fails(
        "verify model.tflite --input in.npy --expect in.npy",
        &["in.npy", "must be i8[1, 10]"],
    );
}

#[test]
fn bench_and_inspect_agree_and_their_json_has_the_promised_keys() {
    let folder = Folder::new();
    let host = folder.json("bench model.tflite --json --profile");
    assert!(
        host["median_seconds"].is_f64()
            && host["prepare_seconds"].is_f64()
            && host["steps"][0]["seconds"].is_f64()
    );
    let chip = folder.json("bench model.tflite --json --profile --device qemu:cortex-m4");
    let stated = folder.json("inspect model.tflite --json --target cortex-m4");
    for key in ["ram_bytes", "stack_bytes", "flash_bytes"] {
        assert!(
            (1..=stated[key].as_u64().unwrap()).contains(&chip[key].as_u64().unwrap()),
            "{key}"
        );
    }
    let in_steps: u64 = chip["steps"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| step["instructions"].as_u64().unwrap())
        .sum();
    assert!(in_steps.abs_diff(chip["instructions"].as_u64().unwrap()) < 2000);
    assert_eq!(stated["inputs"][0]["name"], "image");
}

#[test]
fn compile_writes_a_module_unless_it_is_over_the_limit() {
    let (folder, compile) = (
        Folder::new(),
        "compile model.tflite --target cortex-m4 --emit rust --output digits.rs",
    );
    folder.fails(
        &format!("{compile} --max-ram 2000"),
        &["the limit is 2000", "the peak is at step 1"],
    );
    folder.succeeds(&format!("{compile} --max-ram 4096"));
    assert!(
        String::from_utf8(folder.read("digits.rs"))
            .unwrap()
            .contains("pub type Input = [i8; 64];")
    );
}

#[cfg(unix)]
#[test]
fn a_missing_tool_comes_with_its_install_command() {
    use std::os::unix::fs::PermissionsExt;
    let folder = Folder::new();
    let message = || {
        folder
            .call_with("bench model.tflite --device qemu:cortex-m4", |command| {
                command.env("PATH", folder.0.path())
            })
            .stderr
    };
    assert!(message().contains("apt-get install qemu-system-arm"));
    for tool in ["qemu-system-arm", "rustc"] {
        folder.write(tool, b"#!/bin/sh\necho /no/such/folder\n");
        fs::set_permissions(
            folder.0.path().join(tool),
            fs::Permissions::from_mode(0o755),
        )
        .unwrap();
    }
    assert!(message().contains("rustup target add thumbv7em-none-eabihf"));
}
