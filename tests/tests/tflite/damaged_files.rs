//! A damaged model of any operator is refused with a message, or still runs; it never panics.

use std::panic::{AssertUnwindSafe, catch_unwind};
use tensorplan::{Device, Interface, Options, Program};
use tensorplan_tests::cases::Archive;
use tensorplan_tests::{devices, rounds};

#[test]
fn changed_bytes_never_cause_a_panic() {
    let (mut random, mut outcomes, mut panics) = (fastrand::Rng::with_seed(0), [0, 0], Vec::new());
    let options = Options {
        max_ram: Some(1 << 20),
        ..Options::new(Interface::Host)
    };
    let (archive, device) = (Archive::named("operators"), Device::portable());
    for name in archive.names() {
        let (model, call) = (
            archive.model(name),
            archive.expectation(name).calls.remove(0),
        );
        for _ in 0..rounds(100) {
            let mut damaged = model.to_vec();
            for _ in 0..random.usize(1..3) {
                let bytes = [0, 1, 2, 3, 0x7F, 0x80, 0xFF, random.u8(..)];
                damaged[random.usize(..model.len())] = bytes[random.usize(..bytes.len())];
            }
            let run = || {
                devices::run_with(
                    &Program::from_bytes(&damaged)?,
                    &device,
                    options,
                    &call.inputs,
                )
            };
            match catch_unwind(AssertUnwindSafe(run)) {
                Ok(outcome) => outcomes[usize::from(outcome.is_ok())] += 1,
                Err(_) => panics.push(name),
            }
        }
    }
    assert_eq!(panics, [""; 0]);
    assert!(
        outcomes.iter().all(|&count| count > 1000),
        "both outcomes should be common: {outcomes:?}"
    );
}
