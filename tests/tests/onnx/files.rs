//! The ways in which files hold their weights, and files that are damaged.

use crate::models::{Graph, Message, array, assert_refused, node, reals, tensor, vector};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use tensorplan::{Array, Device, Program, Result};
use tensorplan_tests::cases::root;
use tensorplan_tests::{devices, rounds};

fn value_of(weights: Message) -> Vec<f64> {
    reals(
        &Graph::default()
            .initializer(weights)
            .node(node("y = Cast w").with_integer("to", 11))
            .run(&[]),
    )
}

#[test]
fn weights_may_be_listed_packed_in_pieces_or_four_bits_wide() {
    let [one, two] = [1f32, 2.0].map(f32::to_le_bytes);
    assert_eq!(
        value_of(tensor("w", 1, &[2]).bytes(4, one).bytes(4, two)),
        [1.0, 2.0]
    );
    assert_eq!(
        value_of(tensor("w", 3, &[2]).integers(5, &[-3, 4])),
        [-3.0, 4.0]
    );
    assert_eq!(
        value_of(tensor("w", 7, &[2]).integers(7, &[-1 << 40, 4])),
        [-(2f64.powi(40)), 4.0]
    );
    assert_eq!(value_of(tensor("w", 10, &[1]).integer(5, 0xC100)), [-2.5]);
    assert_eq!(value_of(tensor("w", 16, &[1]).integer(5, 0x3FC0)), [1.5]);
    assert_eq!(
        value_of(tensor("w", 21, &[3]).bytes(9, [0xF1, 0x08])),
        [1.0, 15.0, 8.0]
    );
    assert_eq!(
        value_of(tensor("w", 22, &[3]).bytes(9, [0xF1, 0x08])),
        [1.0, -1.0, -8.0]
    );
}

#[test]
fn four_bit_zero_points_are_not_mistaken_for_bytes() {
    let graph = Graph::default()
        .initializer(tensor("zero", 22, &[]).bytes(9, [1]))
        .constant("x", array(&[99f32], &[]));
    assert_refused(
        graph.nodes("y = QuantizeLinear x x zero").program(),
        "four-bit integers can only be dequantised",
    );
}

#[test]
fn sparse_weights_are_filled_in() {
    for indices in [
        tensor("", 7, &[2]).integers(7, &[1, 5]),
        tensor("", 7, &[2, 2]).integers(7, &[0, 1, 1, 2]),
    ] {
        let sparse = Message::default()
            .bytes(1, tensor("w", 6, &[2]).integers(5, &[7, 9]))
            .bytes(2, indices)
            .integers(3, &[2, 3]);
        let graph = Graph(Message::default().bytes(15, sparse)).nodes("y = Identity w");
        assert_eq!(graph.run(&[]), array(&[0, 7, 0, 0, 0, 9], &[2, 3]));
    }
}

fn with_external_data(location: &str, offset: &str) -> Message {
    let entry = |key, value| Message::default().bytes(1, key).bytes(2, value);
    let weights = tensor("w", 2, &[2])
        .bytes(13, entry("location", location))
        .bytes(13, entry("offset", offset))
        .integer(14, 1);
    Graph::default()
        .initializer(weights)
        .nodes("y = Identity w")
        .file(21)
}

fn load(path: &Path) -> Result<Vec<Array>> {
    devices::run(&Program::load(path)?, &Device::portable(), &[])
}

#[test]
fn external_data_is_read_only_from_the_model_s_folder() {
    let top = tempfile::tempdir().unwrap();
    let (folder, outside) = (top.path().join("model"), top.path().join("outside"));
    fs::create_dir_all(folder.join("weights")).unwrap();
    fs::write(folder.join("weights/data"), [1, 2, 3, 4]).unwrap();
    fs::write(&outside, [5, 6]).unwrap();
    symlink(&outside, folder.join("link")).unwrap();
    let loaded = |location: &str, offset| {
        fs::write(
            folder.join("model.onnx"),
            with_external_data(location, offset),
        )
        .unwrap();
        load(&folder.join("model.onnx"))
    };

    assert_eq!(loaded("./weights/data", "1").unwrap(), [vector(&[2u8, 3])]);
    for location in [
        "../outside",
        outside.to_str().unwrap(),
        "link",
        "weights",
        "",
    ] {
        assert_refused(loaded(location, "0"), "not a file in the model's folder");
    }
    assert_refused(
        loaded("absent", "0"),
        "tensor \"w\": its data must be in \"absent\", beside the model",
    );
    assert_refused(
        loaded("weights/data", "3"),
        "ends before its 2 bytes at offset 3 do",
    );
    assert_refused(loaded("weights/data", "-1"), "its offset is \"-1\"");
    assert_refused(
        Program::from_bytes(&with_external_data("data", "0").0),
        "must be loaded by its path",
    );
}

#[test]
fn a_download_cache_may_link_to_both_the_model_and_its_data() {
    let top = tempfile::tempdir().unwrap();
    let [blobs, snapshot] = ["blobs", "snapshot"].map(|name| top.path().join(name));
    for folder in [&blobs, &snapshot] {
        fs::create_dir(folder).unwrap();
    }
    for (blob, name, bytes) in [
        ("1", "model.onnx", with_external_data("data", "0").0),
        ("2", "data", vec![8, 9]),
    ] {
        fs::write(blobs.join(blob), bytes).unwrap();
        symlink(Path::new("../blobs").join(blob), snapshot.join(name)).unwrap();
    }
    assert_eq!(
        load(&snapshot.join("model.onnx")).unwrap(),
        [vector(&[8u8, 9])]
    );
}

#[test]
fn a_file_that_is_not_the_model_is_named_for_what_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    for (text, cause) in [
        ("", "this is not an ONNX model"),
        (
            "version https://git-lfs.github.com/spec/v1\n",
            "git lfs pull",
        ),
    ] {
        fs::write(&path, text).unwrap();
        assert_refused(Program::load(&path), cause);
    }
}

#[test]
fn a_claimed_size_is_checked_before_it_is_allocated() {
    let claiming = |shape: &[i64]| {
        Graph::default()
            .initializer(tensor("y", 1, shape).bytes(9, [0; 4]))
            .program()
    };
    assert_refused(
        claiming(&[1 << 40]),
        "takes 4398046511104 bytes, but it has 4",
    );
    assert_refused(claiming(&[1 << 40, 1 << 40]), "it has the shape");
    assert_refused(claiming(&[-1]), "it has the shape [-1]");
}

#[test]
fn every_truncation_of_a_file_is_refused() {
    let file = Graph::default()
        .constant("w", vector(&[1f32; 9]))
        .nodes("y = Relu w")
        .file(21)
        .0;
    for length in 1..file.len() {
        assert_refused(Program::from_bytes(&file[..length]), "truncated or damaged");
    }
}

/// Small integers are what attributes, shapes and axes are made of, so most damage writes those.
#[test]
fn damaged_models_load_and_compile_without_a_panic() {
    let folders = ["onnx-node-tests", "onnx-random-tests"]
        .map(|name| fs::read_dir(root().join("target").join(name)).unwrap());
    let mut paths = Vec::from_iter(
        folders
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path().join("model.onnx")),
    );
    paths.sort();
    let (mut random, mut compiled) = (fastrand::Rng::with_seed(4), 0);
    for path in paths {
        let whole = fs::read(&path).unwrap();
        for round in 0..rounds(12) {
            let mut file = whole.clone();
            let small = Vec::from_iter((1..file.len()).filter(|&at| file[at] < 32));
            for _ in 0..random.usize(1..3) {
                let at = small[random.usize(..small.len())];
                file[at] = [0, 1, random.u8(..8), random.u8(..)][random.usize(..4)];
            }
            let outcome = std::panic::catch_unwind(|| {
                let program = Program::from_bytes(&file)?;
                let sizes = program
                    .inputs()
                    .iter()
                    .flat_map(|port| &port.tensor_type.shape);
                let bindings = sizes.filter_map(|size| size.name()).map(|name| {
                    (
                        name.into(),
                        name.trim_start_matches('n').parse().unwrap_or(3),
                    )
                });
                program
                    .compile(&Device::portable())?
                    .report(&bindings.collect())
            });
            compiled += usize::from(
                outcome
                    .unwrap_or_else(|_| panic!("{}, round {round}", path.display()))
                    .is_ok(),
            );
        }
    }
    assert!(compiled > 1000, "only {compiled} got as far as a plan");
}
