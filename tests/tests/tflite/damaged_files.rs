//! A damaged model of any operator is refused with a message, or still runs; it never panics.

use std::panic::{AssertUnwindSafe, catch_unwind};
use tensorplan::{Device, Interface, Options, Program};
use tensorplan_tests::cases::Archive;
use tensorplan_tests::{devices, rounds};

/// Changes any bytes, or else small words. Those are mostly sizes, indices and operator codes,
/// and the file around them stays readable.
fn damage(model: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut damaged = model.to_vec();
    let is_small = |&start: &usize| model[start + 1..start + 4] == [0; 3];
    let small_words = Vec::from_iter((0..model.len() - 3).step_by(4).filter(is_small));
    for _ in 0..random.usize(1..4) {
        if random.bool() {
            let bytes = [0, 1, 2, 0x7F, 0x80, 0xFF, random.u8(..)];
            damaged[random.usize(..model.len())] = random.choice(bytes).unwrap();
        } else {
            let words = [
                -1,
                i32::MIN,
                i32::MAX,
                random.i32(-4..8),
                random.i32(0..8),
                random.i32(0..160),
            ];
            let start = *random.choice(&small_words).unwrap();
            damaged[start..start + 4].copy_from_slice(&random.choice(words).unwrap().to_le_bytes());
        }
    }
    damaged
}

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
            let damaged = damage(model, &mut random);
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
