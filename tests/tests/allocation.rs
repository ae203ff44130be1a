//! A run allocates nothing. This is a binary of its own, with one test, because the
//! count is over the whole process.

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use std::alloc::System;
use std::{thread, time::Duration};
use tensorplan::{Device, cpu::Cpu};
use tensorplan_tests::wide_network::wide_network;
use tensorplan_tests::{cases, control_program, devices, float_program};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[test]
fn a_thousand_runs_allocate_nothing() {
    let (wide, input) = wide_network();
    let digits = (cases::digits().program().unwrap(), cases::digits().inputs());
    let control = (
        control_program::program(3),
        control_program::inputs(2, true),
    );
    let hosts: [Device; 2] = [Cpu::single_threaded().into(), devices::threaded(2).into()];
    let floats = (float_program::program(), float_program::inputs());
    let wide = (wide, vec![input]);
    let pairs = hosts
        .iter()
        .flat_map(|device| [&digits, &control, &wide, &floats].map(|case| (device.clone(), case)));
    for (device, (program, inputs)) in pairs.chain([(Device::portable(), &digits)]) {
        let (mut session, inputs) = (
            program.compile(&device).unwrap().session().unwrap(),
            Vec::from_iter(inputs),
        );
        let mut outputs = session.allocate_outputs(&inputs).unwrap();
        let region = Region::new(ALLOCATOR);
        for round in 0..1000 {
            session.run_into(&inputs, &mut outputs).unwrap();
            if round % 100 == 0 {
                // Waking a helper that has fallen asleep must not allocate either.
                thread::sleep(Duration::from_millis(2));
            }
        }
        let change = region.change();
        assert_eq!(
            (change.allocations, change.reallocations),
            (0, 0),
            "on {device}"
        );
    }
}
