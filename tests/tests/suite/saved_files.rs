//! Saved programs, archives of arrays, and what is serialised.

use fastrand::Rng;
use std::collections::BTreeMap;
use std::fs;
use tensorplan::formats::{Error as FileError, Fault, saved};
use tensorplan::{
    Array, Bindings, DType, Device, Dim, Error, Function, Program, Result, npy, npz, safetensors,
};
use tensorplan_tests::{cases, control_program, devices, float_program, functions};

fn programs() -> Result<[(&'static str, Program, Vec<Array>); 3]> {
    Ok([
        (
            "control",
            control_program::program(3),
            control_program::inputs(2, true),
        ),
        (
            "digits",
            cases::digits().program()?,
            cases::digits().inputs(),
        ),
        ("floats", float_program::program(), float_program::inputs()),
    ])
}

#[test]
fn programs_survive_files_and_json() -> Result<()> {
    let (folder, device) = (tempfile::tempdir().unwrap(), Device::cpu()?);
    for (name, program, _) in programs()? {
        program.save(folder.path().join(name))?;
        assert_eq!(
            Program::load(folder.path().join(name))?.function(),
            program.function()
        );
        let json = serde_json::to_string(program.function()).unwrap();
        assert_eq!(
            &serde_json::from_str::<Function<Dim>>(&json).unwrap(),
            program.function()
        );
        let report = program.compile(&device)?.report(&Bindings::new())?;
        assert_eq!(
            report,
            serde_json::from_str(&serde_json::to_string(&report).unwrap()).unwrap()
        );
    }
    Ok(())
}

#[test]
fn programs_of_format_version_one_still_run() -> Result<()> {
    let device = Device::portable();
    for (name, program, inputs) in programs()? {
        let path = cases::root().join(format!("tests/references/version_1/{name}.tpp"));
        functions::assert_near(
            &devices::run(&Program::load(path)?, &device, &inputs)?[0],
            &devices::run(&program, &device, &inputs)?[0],
            name,
        );
    }
    Ok(())
}

#[test]
fn a_damaged_or_newer_program_is_refused() {
    let mut bytes = Vec::new();
    saved::encode(float_program::program().function(), &mut bytes).unwrap();
    assert!((0..bytes.len()).all(|length| Program::from_bytes(&bytes[..length]).is_err()));
    bytes[100] ^= 1;
    assert!(matches!(
        Program::from_bytes(&bytes),
        Err(Error::Decode(Fault::Damaged(_)))
    ));
    bytes[8] = 2;
    assert!(
        Program::from_bytes(&bytes)
            .unwrap_err()
            .to_string()
            .contains("format version 2")
    );
    assert!(
        matches!(Program::load("nowhere.tpp"), Err(Error::File(FileError::Io { path, .. })) if path.ends_with("nowhere.tpp"))
    );
}

#[test]
fn an_edited_graph_runs_or_is_refused_but_never_panics() -> Result<()> {
    let (mut random, mut ran) = (Rng::with_seed(0), 0);
    for (_, program, inputs) in programs()? {
        let json = serde_json::to_vec(program.function()).unwrap();
        let digits = Vec::from_iter((1..json.len() - 2).filter(|&at| {
            json[at].is_ascii_digit()
                && (json[at - 1] == b':' || json[at - 1] == b'[' || json[at + 1] == b']')
        }));
        for _ in 0..tensorplan_tests::rounds(1500) {
            let mut edited = json.clone();
            edited[digits[random.usize(..digits.len())]] = random.u8(b'0'..=b'9');
            let Ok(function) = serde_json::from_slice::<Function<Dim>>(&edited) else {
                continue;
            };
            ran +=
                usize::from(devices::run(&function.into(), &Device::portable(), &inputs).is_ok());
        }
    }
    assert!(ran > 0);
    Ok(())
}

#[test]
fn every_dtype_survives_each_format_that_has_it() -> Result<()> {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(0));
    let path = folder.path().join("arrays");
    for dtype in DType::ALL {
        let mut array = Array::zeros(dtype, &[3, 2])?;
        array
            .bytes_mut()
            .fill_with(|| random.u8(..=if dtype == DType::Bool { 1 } else { 255 }));
        let arrays = BTreeMap::from([
            ("layer/ä.weight".to_owned(), array.clone()),
            ("empty".to_owned(), Array::zeros(dtype, &[0, 2])?),
        ]);
        let named = || arrays.iter().map(|(name, array)| (name.as_str(), array));
        let is_in_numpy = !dtype.is_narrow_float() || dtype == DType::F16;
        assert_eq!(
            npy::save(&path, &array)
                .and_then(|()| npy::load(&path))
                .ok(),
            is_in_numpy.then_some(array),
            "{dtype}"
        );
        assert_eq!(
            npz::save(&path, named())
                .and_then(|()| npz::load(&path))
                .ok()
                .as_ref(),
            is_in_numpy.then_some(&arrays),
            "{dtype}"
        );
        let before = fs::read(&path).unwrap();
        match safetensors::save(&path, named()) {
            Ok(()) => assert_eq!(safetensors::load(&path)?, arrays),
            Err(error) => assert!(
                dtype == DType::Complex128 && fs::read(&path).unwrap() == before,
                "{error}"
            ),
        }
    }
    assert!(matches!(
        safetensors::load(&path),
        Err(FileError::Decode {
            fault: Fault::Foreign { .. },
            ..
        })
    ));
    assert!(matches!(
        npz::decode(&fs::read(&path).unwrap()[..100]),
        Err(Fault::Damaged(_))
    ));
    Ok(())
}
