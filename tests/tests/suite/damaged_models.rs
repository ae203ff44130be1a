//! A damaged model is refused with a message, or still runs; it never panics.

use tensorplan::core::kernel::Mcu;
use tensorplan::cpu::Cpu;
use tensorplan::{Array, Device, Interface, Options, Program};
use tensorplan_tests::{cases, devices};

#[test]
fn every_truncation_is_refused_or_loses_nothing() {
    let case = cases::digits();
    let (model, inputs, expected) = (
        std::fs::read(case.model()).unwrap(),
        case.inputs(),
        case.outputs(),
    );
    for length in 0..model.len() {
        match Program::from_bytes(&model[..length]) {
            Ok(program) => assert_eq!(
                devices::run(&program, &Device::portable(), &inputs).unwrap(),
                expected
            ),
            Err(error) => assert!(
                length < 8 || error.to_string().contains("truncated"),
                "{length}: {error}"
            ),
        }
    }
}

#[test]
fn changed_bytes_never_cause_a_panic() {
    let (mut random, mut outcomes) = (fastrand::Rng::with_seed(0), [0, 0]);
    let devices = [Device::new("mcu", Mcu), Cpu::single_threaded().into()];
    let options = Options {
        max_ram: Some(1 << 20),
        ..Options::new(Interface::Host)
    };
    for case in cases::fixtures() {
        let (model, inputs): (_, Vec<Array>) =
            (std::fs::read(case.model()).unwrap(), case.inputs());
        for round in 0..1500 {
            let mut damaged = model.clone();
            for _ in 0..random.usize(1..3) {
                damaged[random.usize(..model.len())] =
                    [0, 1, 2, 0x7F, 0x80, 0xFF, random.u8(..)][random.usize(..7)];
            }
            let run = Program::from_bytes(&damaged).and_then(|program| {
                devices::run_with(&program, &devices[round % 2], options, &inputs)
            });
            outcomes[usize::from(run.is_ok())] += 1;
        }
    }
    assert!(
        outcomes.iter().all(|&count| count > 1000),
        "both outcomes should be common: {outcomes:?}"
    );
}
