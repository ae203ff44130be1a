//! Compiled programs as a host uses them: by name, from many threads, on any pool.

use std::sync::Arc;
use std::thread;
use std::time::Duration;
use tensorplan::cpu::Cpu;
use tensorplan::{Array, Bindings, DType, Device, Error};
use tensorplan_tests::wide_network::wide_network;
use tensorplan_tests::{cases, devices};

#[test]
fn results_do_not_depend_on_threads_or_on_who_else_is_running() {
    let (program, input) = wide_network();
    let expected =
        devices::run(&program, &Device::portable(), std::slice::from_ref(&input)).unwrap();
    let pool = Arc::new(
        rayon::ThreadPoolBuilder::new()
            .num_threads(3)
            .build()
            .unwrap(),
    );
    for cpu in [
        devices::threaded(2),
        devices::threaded(5),
        Cpu::in_pool(pool),
    ] {
        let compiled = program.compile(&cpu.into()).unwrap();
        let work = || {
            let mut session = compiled.session().unwrap();
            for round in 0..200 {
                assert!(*session.run([("x", &input)]).unwrap() == expected);
                if round % 20 == 0 {
                    // Long enough for the helpers to fall asleep.
                    thread::sleep(Duration::from_millis(2));
                }
            }
        };
        work();
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
    }
}

#[test]
fn wrong_inputs_and_outputs_are_named() {
    let case = cases::digits();
    let (image, floats) = (
        case.inputs().remove(0),
        Array::zeros(DType::F32, &[1, 8, 8, 1]).unwrap(),
    );
    let mut session = case
        .program()
        .unwrap()
        .compile(&Device::portable())
        .unwrap()
        .session()
        .unwrap();
    assert!(matches!(session.run([]), Err(Error::MissingInput { name }) if name == "image"));
    assert!(matches!(
        session.run([("picture", &image)]),
        Err(Error::UnknownInput { .. })
    ));
    assert!(matches!(
        session.run([("image", &image); 2]),
        Err(Error::RepeatedInput { .. })
    ));
    assert_eq!(
        session.run([("image", &floats)]).unwrap_err().to_string(),
        "input \"image\" must be i8[1, 8, 8, 1], but is f32[1, 8, 8, 1]"
    );
    assert!(matches!(
        session.run_into(&[&image], &mut [floats]),
        Err(Error::OutputMismatch { .. })
    ));
    let outputs = session.run([("image", &image)]).unwrap();
    assert_eq!(*outputs.named("probabilities").unwrap(), case.outputs()[0]);
    assert!(matches!(
        outputs.named("scores"),
        Err(Error::MissingOutput { .. })
    ));
}

#[test]
fn bias_activation_and_residual_add_are_fused_into_their_convolution() {
    let report = cases::digits()
        .program()
        .unwrap()
        .compile(&Device::portable())
        .unwrap()
        .report(&Bindings::new())
        .unwrap();
    assert_eq!(report.kernel_count(), 6);
    assert_eq!(
        report.steps[0].operations,
        ["convolution", "bias", "requantise", "activation"]
    );
    assert_eq!(
        report.steps[2].operations,
        ["convolution", "bias", "requantise", "add"]
    );
    assert_eq!(report.macs, 64 * 16 * (9 + 9 + 16) + 256 * 10);
    // The sum replaces its residual, so two 8×8×16 images are all that is ever live.
    assert_eq!(report.arena_bytes, 2 * 1024);
}
