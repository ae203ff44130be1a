//! Named dimensions, borrowed views, large graphs, and loops on tensors.

use ndarray::Slice;
use std::thread;
use tensorplan::DType::F32;
use tensorplan::core::backend::{Backend, KernelBackend};
use tensorplan::core::descriptor::{Descriptor, Gemm};
use tensorplan::cpu::Cpu;
use tensorplan::cpu::interop::{IntoView, IntoViewMut};
use tensorplan::{Array, Bindings, DType, Device, Program, Result, Tensor, shape};

fn running_means() -> Result<Program> {
    Program::trace(|program| {
        let x = program.input("x", F32, shape!["batch", "length"])?;
        let weights = Tensor::ones(F32, [x.size(1)?, x.size(1)?])?.triu(0)?;
        program.output(
            "means",
            &x.matmul(&weights.div(weights.sum(0))?)?.flatten()?,
        );
        Ok(())
    })
}

#[test]
fn one_program_serves_every_size_from_many_threads_through_a_bounded_cache() -> Result<()> {
    let compiled = running_means()?.compile(&Device::cpu()?)?;
    let run = |batch: usize, length: usize| {
        let x = Array::new(
            &Vec::from_iter((0..batch * length).map(|index| (index % length) as f32)),
            &[batch, length],
        )
        .unwrap();
        let outputs = compiled.session().unwrap().run([("x", &x)]).unwrap();
        assert_eq!(outputs[0].shape(), [batch * length]);
        assert!(
            outputs[0]
                .scalars()
                .zip(x.scalars())
                .all(|(mean, x)| (mean.real() - x.real() / 2.0).abs() < 1e-4)
        );
    };
    for (batch, length, compilations) in [(2, 3, 1), (0, 5, 2), (2, 3, 2)] {
        run(batch, length);
        assert_eq!(compiled.compilations(), compilations);
    }
    thread::scope(|scope| {
        (3..6).for_each(|batch| {
            drop(scope.spawn(move || (1..11).for_each(|length| run(batch, length))))
        })
    });
    run(2, 3);
    assert_eq!(
        compiled.compilations(),
        2 + 30 + 1,
        "the oldest plan was dropped"
    );
    Ok(())
}

#[test]
fn a_size_can_depend_on_the_data() -> Result<()> {
    let program = Program::trace(|program| {
        let x = program.input("x", F32, [4])?;
        let positive = x.greater(0)?;
        let count = program.size("positives", &positive.cast(DType::I64)?.sum(0)?)?;
        program.output(
            "roots",
            &x.take(&positive.nonzero_up_to(count)?.0.squeeze(1)?, 0)?
                .sqrt()?,
        );
        Ok(())
    })?;
    let mut saved = Vec::new();
    tensorplan::formats::saved::encode(program.function(), &mut saved).unwrap();
    let mut session = Program::from_bytes(&saved)?
        .compile(&Device::cpu()?)?
        .session()?;
    for (x, roots) in [
        ([4f32, -1.0, 9.0, 0.0], &[2f32, 3.0][..]),
        ([0.0; 4], &[]),
        ([1.0, 4.0, -1.0, 16.0], &[1.0, 2.0, 4.0]),
    ] {
        assert_eq!(
            session.run([("x", &Array::new(&x, &[4])?)])?[0].as_slice::<f32>()?,
            roots
        );
    }
    Ok(())
}

#[test]
fn ndarray_and_faer_views_are_read_and_written_where_they_are() -> Result<()> {
    let whole = ndarray::Array2::from_shape_fn((6, 40), |(row, column)| (row * 40 + column) as f32);
    let (left, right) = (
        whole.slice_each_axis(|axis| {
            [Slice::new(0, None, -2), Slice::new(1, None, 3)][axis.axis.index()]
        }),
        faer::Mat::from_fn(13, 2, |row, column| (row + 3 * column) as f32),
    );
    let expected = left.dot(&ndarray::Array2::from_shape_fn((13, 2), |(row, column)| {
        right[(row, column)]
    }));
    let (left, right) = (left.into_view()?, right.as_ref().into_view()?);
    assert_eq!(
        left.as_input().address(),
        std::ptr::from_ref(&whole[(1, 1)]).cast()
    );

    let program = Program::trace(|program| {
        let (a, b) = (
            program.input("a", F32, shape!["m", "k"])?,
            program.input("b", F32, shape!["k", 2])?,
        );
        program.output("product", &a.matmul(&b)?);
        Ok(())
    })?;
    let outputs = program
        .compile(&Device::cpu()?)?
        .session()?
        .run_borrowed([("a", left.as_input()), ("b", right.as_input())])?;
    assert_eq!(outputs[0].as_slice::<f32>()?, expected.as_slice().unwrap());

    let (backend, mut product) = (
        KernelBackend::<_, 2>(Cpu::single_threaded()),
        faer::Mat::<f32>::zeros(3, 2),
    );
    let mut target = product.as_mut().reverse_rows_mut().into_view_mut()?;
    let plan = backend.plan(
        &mut (),
        &Descriptor::Gemm(Gemm::PLAIN),
        &[left.layout(), right.layout(), target.layout()],
    )?;
    let mut workspace = vec![0; backend.workspace_size(&plan)];
    backend.execute(
        &mut (),
        &plan,
        1.into(),
        &[left.as_input(), right.as_input()],
        0.into(),
        &mut [target.as_output()],
        &mut workspace,
    )?;
    assert!(
        expected
            .indexed_iter()
            .all(|((row, column), &sum)| product[(2 - row, column)] == sum)
    );
    Ok(())
}

#[test]
fn a_hundred_thousand_nodes_need_little_stack() {
    let work = || -> Result<()> {
        let program = Program::trace(|program| {
            let x = program.input("x", F32, [2])?;
            let step = |y: Tensor, step| {
                if step % 2 == 0 {
                    y.add(&x)?.neg()?.abs()?.flip(0)
                } else {
                    y.sub(&x)?.add(y.sum(0))?.minimum(&x)
                }
            };
            program.output("y", &(0..25_000).try_fold(x.clone(), step)?);
            Ok(())
        })?;
        assert!(program.function().graph.nodes.len() >= 100_000);
        let compiled = program.compile(&Device::cpu()?)?;
        assert!(compiled.report(&Bindings::new())?.arena_bytes < 100_000);
        assert_eq!(
            compiled
                .session()?
                .run([("x", &Array::new(&[1f32, 2.0], &[2])?)])?[0]
                .as_slice::<f32>()?,
            [1.0, 2.0]
        );
        Ok(())
    };
    thread::Builder::new()
        .stack_size(256 * 1024)
        .spawn(work)
        .unwrap()
        .join()
        .unwrap()
        .unwrap();
}
