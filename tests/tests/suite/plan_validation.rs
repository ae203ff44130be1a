//! Whatever plan passes validation ends, and stays within its memory.

use fastrand::Rng;
use tensorplan::core::ErrorKind;
use tensorplan::core::kernel::{Mcu, Portable, Target};
use tensorplan::core::plan::{Base, Plan, PlanParts, Region};
use tensorplan::{Bindings, Interface, Options, Program};
use tensorplan_compiler::{Compiled, Owned, compile};
use tensorplan_graph::AlignedBytes;
use tensorplan_tests::int8_layers::Layers;
use tensorplan_tests::{cases, control_program, devices, float_program};

const GUARD: usize = 4096;

fn firmware(program: &Program, target: &dyn Target) -> Compiled {
    compile(
        &program.function().specialize(&Bindings::new()).unwrap(),
        target,
        Options::new(Interface::Firmware),
    )
    .unwrap()
}

/// A copy of the plan with one byte of its steps, places or kernel headers changed.
fn damaged(compiled: &Compiled, random: &mut Rng) -> PlanParts<Owned> {
    let parts = compiled.plan.parts();
    let mut constants = vec![0; parts.constants.len()];
    let padding = constants.as_ptr().align_offset(parts.regions[0].alignment);
    constants[padding..][..parts.regions[0].bytes].copy_from_slice(parts.aligned_constants());
    let (mut steps, mut places) = (parts.steps.clone(), parts.places.clone());
    let image = random
        .choice(Vec::from_iter(places.iter().filter(|place| {
            place.region == Region::CONSTANTS && place.bytes > 0
        })))
        .unwrap()
        .range();
    let bytes: &mut [u8] = match random.u8(..4) {
        0 => bytemuck::cast_slice_mut(&mut steps),
        1 => bytemuck::cast_slice_mut(&mut places),
        _ => &mut constants[padding + image.start..][..image.len().min(768)],
    };
    let byte = &mut bytes[random.usize(..bytes.len())];
    *byte = [0, 1, byte.wrapping_add(1), byte.wrapping_sub(1), 0xFF][random.usize(..5)];
    PlanParts {
        steps,
        places,
        constants,
        kernels: parts.kernels.clone(),
        regions: parts.regions.clone(),
        ..*parts
    }
}

#[test]
fn a_damaged_plan_is_refused_or_writes_only_to_its_own_memory() {
    let (mut random, mut outcomes) = (Rng::with_seed(0), [0, 0]);
    let mut targets: Vec<Box<dyn Target>> = vec![Box::new(Portable), Box::new(Mcu)];
    targets.extend(devices::cpus().map(|(_, cpu)| Box::new(cpu) as _));
    let mut programs = vec![
        cases::digits().program().unwrap(),
        control_program::program(3),
        Layers::random(1, 4).program,
        float_program::program(),
    ];
    let operators = cases::Archive::named("operators");
    for name in [
        "AVERAGE_POOL_2D",
        "CONV_2D",
        "MEAN",
        "MUL",
        "RESIZE_BILINEAR",
        "SOFTMAX",
        "TANH",
    ] {
        let models = ["int8", "int16"]
            .map(|kind| operators.model(operators.find(&format!("{name}.{kind}"))));
        programs.extend(models.map(|model| Program::from_bytes(model).unwrap()));
    }
    for compiled in programs
        .iter()
        .flat_map(|program| targets.iter().map(|target| firmware(program, &**target)))
    {
        for _ in 0..1500 {
            let plan = Plan::new(damaged(&compiled, &mut random), &compiled.kernels);
            outcomes[usize::from(plan.is_ok())] += 1;
            let Ok(plan) = plan else { continue };
            let [mut arena, mut state] = [Region::ARENA, Region::STATE]
                .map(|region| AlignedBytes::zeroed(plan.bytes_of(region) + 2 * GUARD).unwrap());
            let inner = |bytes: &AlignedBytes| GUARD..bytes.len() - GUARD;
            let (arena_range, state_range, mut bases) =
                (inner(&arena), inner(&state), [Base::default(); 3]);
            let result = plan
                .start(
                    &mut bases,
                    [&mut arena[arena_range], &mut state[state_range]],
                    [],
                    [],
                )
                .unwrap()
                .finish();
            assert!(
                result.is_ok()
                    || matches!(
                        result.unwrap_err().kind,
                        ErrorKind::LoopBoundExceeded { .. }
                            | ErrorKind::IndexOutOfBounds { .. }
                            | ErrorKind::DivisionByZero
                    )
            );
            assert!(
                [arena, state]
                    .iter()
                    .all(|bytes| bytes[..GUARD] == [0; GUARD]
                        && bytes[bytes.len() - GUARD..] == [0; GUARD])
            );
        }
    }
    assert!(
        outcomes.iter().all(|&count| count > 1000),
        "both outcomes should be common: {outcomes:?}"
    );
}

#[test]
fn a_short_or_misaligned_arena_is_refused() {
    let compiled = firmware(&cases::digits().program().unwrap(), &Mcu);
    let needed = compiled.plan.bytes_of(Region::ARENA);
    let mut arena = AlignedBytes::zeroed(needed + 1).unwrap();
    let mut start = |range: std::ops::Range<usize>| {
        compiled
            .plan
            .start(
                &mut [Base::default(); 3],
                [&mut arena[range], &mut []],
                [],
                [],
            )
            .err()
            .map(|error| error.kind)
    };
    assert_eq!(
        start(0..needed - 1),
        Some(ErrorKind::BufferTooSmall {
            needed,
            got: needed - 1
        })
    );
    assert_eq!(
        start(1..needed + 1),
        Some(ErrorKind::MisalignedOperand { needed: 8 })
    );
    assert_eq!(start(0..needed), None);
}

#[test]
fn preserved_inputs_outlast_the_run() {
    let case = cases::digits();
    let function = case
        .program()
        .unwrap()
        .function()
        .specialize(&Bindings::new())
        .unwrap();
    let compiled = compile(
        &function,
        &Mcu,
        Options {
            preserve_inputs: true,
            ..Options::new(Interface::Firmware)
        },
    )
    .unwrap();
    let [input, output] = [0, 1].map(|port| compiled.port_ranges.as_ref().unwrap()[port].clone());
    let mut arena = AlignedBytes::zeroed(compiled.plan.bytes_of(Region::ARENA)).unwrap();
    arena[input.clone()].copy_from_slice(case.inputs()[0].bytes());
    compiled
        .plan
        .start(&mut [Base::default(); 3], [&mut arena, &mut []], [], [])
        .unwrap()
        .finish()
        .unwrap();
    assert_eq!(
        [&arena[input], &arena[output]],
        [case.inputs()[0].bytes(), case.outputs()[0].bytes()]
    );
}
