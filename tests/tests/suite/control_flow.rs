//! Branches, loops and state.

use tensorplan::core::ErrorKind;
use tensorplan::{Array, Device, Error, Session};
use tensorplan_tests::{control_program, devices};

fn run(session: &mut Session, count: usize, keeps: bool) -> tensorplan::Result<Vec<Array>> {
    let inputs = control_program::inputs(count, keeps);
    Ok(session
        .run(["x", "flags", "keeps"].into_iter().zip(&inputs))?
        .into())
}

#[test]
fn loops_and_branches_follow_their_data_and_state_carries_over() {
    for device in devices::all() {
        let mut session = control_program::program(3)
            .compile(&device)
            .unwrap()
            .session()
            .unwrap();
        for earlier in 0..8 {
            let (count, keeps) = (earlier as usize / 2, earlier % 2 == 0);
            assert_eq!(
                run(&mut session, count, keeps).unwrap(),
                control_program::expected(count, keeps, earlier)
            );
        }
        session.reset();
        assert_eq!(
            run(&mut session, 1, true).unwrap(),
            control_program::expected(1, true, 0)
        );
    }
}

#[test]
fn an_exhausted_loop_bound_is_an_error_that_leaves_the_state_alone() {
    let mut session = control_program::program(2)
        .compile(&Device::portable())
        .unwrap()
        .session()
        .unwrap();
    let Err(Error::Run { node, cause }) = run(&mut session, 3, true) else {
        panic!("three iterations are over the bound")
    };
    assert_eq!(cause.kind, ErrorKind::LoopBoundExceeded { bound: 2 });
    assert!(node.contains("while"), "{node}");
    assert_eq!(
        run(&mut session, 2, true).unwrap(),
        control_program::expected(2, true, 0)
    );
}
