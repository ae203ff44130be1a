//! Open dimensions, and shapes that inputs or their data decide.

use crate::models::{Graph, array, assert_refused, node, vector};
use ndarray::Slice;
use tensorplan::cpu::interop::IntoView;
use tensorplan::{Array, Bindings, DType, Device, Dim, Program, Result, Tensor, shape};
use tensorplan_tests::{cases, devices, rounds};

fn saved_and_loaded(program: &Program) -> Result<Program> {
    let folder = tempfile::tempdir().unwrap();
    program.save(folder.path().join("program"))?;
    Program::load(folder.path().join("program"))
}

fn run(program: &Program, input: Array) -> Result<Array> {
    Ok(devices::run(program, &Device::portable(), &[input])?.remove(0))
}

/// The start of a table of four, as long as the input.
fn positions() -> Result<Program> {
    Graph::default()
        .input("x", DType::F32, "length")
        .constant("table", vector(&[1, 2, 3, 4]))
        .constant("zero", vector(&[0i64]))
        .nodes("length = Shape x; y = Slice table zero length")
        .program()
}

#[test]
fn shape_arithmetic_stays_open() -> Result<()> {
    let program = Graph::default().input("x", DType::F32, "batch length 6")
        .constant("first", vector(&[0i64, 1])).constant("rest", vector(&[-1i64, 2])).constant("any", vector(&[-1i64])).constant("one", vector(&[1i64]))
        .nodes("shape = Shape x; kept = Gather shape first; is_any = Equal kept any; sizes = Where is_any one kept")
        .node(node("new = Concat sizes rest").with_integer("axis", 0)).nodes("y = Reshape x new").program()?;
    assert_eq!(
        program.outputs()[0].tensor_type.to_string(),
        "f32[batch, length, 3, 2]"
    );
    assert_eq!(
        run(
            &saved_and_loaded(&program)?,
            Array::zeros(DType::F32, &[5, 1, 6])?
        )?
        .shape(),
        [5, 1, 3, 2]
    );
    Ok(())
}

/// The kernels, run on the same tensors, are the reference.
#[test]
fn what_is_known_of_random_arithmetic_on_sizes_is_what_a_run_computes() -> Result<()> {
    let (mut random, mut checked) = (fastrand::Rng::with_seed(2), 0);
    for _ in 0..rounds(150) {
        let mut known = Vec::new();
        let program = Program::trace(|program| {
            let x = program.input("x", DType::U8, shape!["m", "n"])?;
            let mut pool = vec![
                Tensor::new(&[random.i64(-4..9)], &[])?,
                Tensor::new(&[random.i64(1..4)], &[])?,
            ];
            for size in x.shape() {
                pool.push(Tensor::from_size(size, DType::I64)?);
            }
            for _ in 0..8 {
                let [a, b] = [(); 2].map(|()| &pool[random.usize(..pool.len())]);
                let divisor = &pool[random.usize(1..4)];
                let choices = [
                    a + b,
                    a - b,
                    a * b,
                    a / divisor,
                    a % divisor,
                    a.minimum(b),
                    a.maximum(b),
                    a.abs(),
                    a.less(b)?.cast(DType::I64),
                    a.equal(b)?.where_(a, divisor),
                    Tensor::stack([a, b], 0)?.flip(0)?.select(0, 0),
                ];
                pool.push(random.choice(choices).unwrap()?);
            }
            known = pool.iter().map(Tensor::known_integers).collect();
            program.output("y", &Tensor::stack(&pool, 0)?);
            Ok(())
        })?;
        for [m, n] in [[1, 1], [1, 7], [9, 2]] {
            let computed = run(&program, Array::zeros(DType::U8, &[m, n])?)?;
            for (known, &computed) in known.iter().zip(computed.as_slice::<i64>()?) {
                let Some(known) = known else { continue };
                let difference = known[0].clone() - Dim::signed(computed);
                assert_eq!(
                    difference.evaluate(&[("m".into(), m), ("n".into(), n)].into())?,
                    0,
                    "{known:?}"
                );
                checked += 1;
            }
        }
    }
    assert!(checked > 4000, "{checked}");
    Ok(())
}

#[test]
fn exported_models_are_one_graph_for_every_size_and_can_be_saved() -> Result<()> {
    for case in cases::onnx_corpus() {
        let mut expectation = case.expectation();
        let (program, call) = (
            saved_and_loaded(expectation.program.as_ref().unwrap())?,
            expectation.calls.remove(0),
        );
        assert_eq!(
            expectation.compare(
                &call,
                &devices::run(&program, &Device::portable(), &call.inputs)?
            ),
            Ok(()),
            "{}",
            case.name
        );
    }
    assert_eq!(
        saved_and_loaded(&positions()?)?.outputs()[0]
            .tensor_type
            .to_string(),
        "i32[length]"
    );
    Ok(())
}

#[test]
fn sizes_that_break_an_assumption_are_traced_again() -> Result<()> {
    let (program, zeros) = (positions()?, |length| {
        Array::zeros(DType::F32, &[length]).unwrap()
    });
    for length in 0..7 {
        assert_eq!(
            run(&program, zeros(length))?,
            vector(&[1, 2, 3, 4][..length.min(4)])
        );
    }
    assert_refused(
        run(&saved_and_loaded(&program)?, zeros(5)),
        "saved for sizes with -length + 4 ≥ 0",
    );
    Ok(())
}

#[test]
fn sizes_with_no_names_may_differ_or_broadcast() -> Result<()> {
    let program = Graph::default()
        .input("a", DType::I32, "?")
        .input("b", DType::I32, "-1")
        .nodes("y = Add a b")
        .program()?;
    let sum =
        |b: &[i32]| devices::run(&program, &Device::portable(), &[vector(&[1, 2]), vector(b)]);
    assert_eq!(
        [sum(&[10])?, sum(&[10, 20])?],
        [[vector(&[11, 12])], [vector(&[11, 22])]]
    );
    assert_refused(
        sum(&[1, 2, 3]),
        "(Add): add: shapes [2] and [3] do not go together",
    );

    // Firmware has fixed sizes, for which there is one graph.
    let fixed = program
        .function()
        .specialize(&Bindings::from([("a_0".into(), 2), ("b_0".into(), 1)]))?;
    assert_eq!(
        (
            fixed.outputs[0].name.as_str(),
            &fixed.outputs[0].tensor_type.shape[..]
        ),
        ("y", &[2][..])
    );
    Ok(())
}

#[test]
fn repeated_products_of_open_sizes_do_not_blow_up() -> Result<()> {
    let start = Graph::default()
        .input("x", DType::F32, "n")
        .constant("one", vector(&[1i64]))
        .nodes("n = Shape x; s0 = Add n one");
    let graph = (0..40).fold(start, |graph, step| {
        graph.nodes(&format!("s{} = Mul s{step} s{step}", step + 1))
    });
    let program = graph
        .nodes("size = Min s40 one; y = ConstantOfShape size")
        .program()?;
    assert_eq!(run(&program, Array::zeros(DType::F32, &[0])?)?.shape(), [1]);
    Ok(())
}

#[test]
fn an_input_that_decides_a_shape_has_one_plan_for_each_of_its_values() -> Result<()> {
    let program = Graph::default()
        .input("x", DType::I32, "6")
        .input("shape", DType::I64, "2")
        .nodes("y = Reshape x shape")
        .program()?;
    let compiled = program.compile(&Device::portable())?;
    let mut session = compiled.session()?;
    for (first, shape, compilations) in [
        (0, [2, 3], 2),
        (1, [2, 3], 2),
        (2, [6, 1], 3),
        (3, [2, 3], 3),
    ] {
        let outputs = session.run([
            ("x", &vector(&[first; 6])),
            ("shape", &vector(&shape.map(|size| size as i64))),
        ])?;
        assert_eq!(
            (&outputs[0], compiled.compilations()),
            (&array(&[first; 6], &shape), compilations)
        );
    }
    assert_refused(
        session.run([("x", &vector(&[0; 6])), ("shape", &vector(&[4i64, 4]))]),
        "(Reshape): reshape: shapes [6] and [4, 4]",
    );
    assert_refused(saved_and_loaded(&program), "no one graph to save");
    assert_refused(
        compiled.report(&Bindings::new()),
        "(Reshape): a shape here depends on the inputs' data",
    );
    Ok(())
}

/// The positive elements of a product.
fn positives() -> Result<Program> {
    Graph::default()
        .input("x", DType::F32, "2 2")
        .constant("w", vector(&[1f32, -1.0]))
        .constant("zero", array(&[0f32], &[]))
        .nodes("product = MatMul x w; is_kept = Greater product zero; y = Compress product is_kept")
        .program()
}

#[test]
fn work_that_two_segments_need_is_done_by_the_first() -> Result<()> {
    let mut session = positives()?.compile(&Device::cpu()?)?.session()?;
    for (x, expected) in [
        ([5f32, 1.0, 1.0, 5.0], &[4f32][..]),
        ([0.0; 4], &[]),
        ([2.0, 1.0, 9.0, 2.0], &[1.0, 7.0]),
        ([0.0, 1.0, 3.0, 0.0], &[3.0]),
    ] {
        let x = array(&x, &[2, 2]);
        assert_eq!(session.run([("x", &x)])?[0], vector(expected));
        assert_eq!(session.report(&[&x])?.macs, 0);
    }
    Ok(())
}

#[test]
fn segments_read_borrowed_views() -> Result<()> {
    let whole = ndarray::array![[5f32, 0.0, 1.0], [1.0, 0.0, 3.0]];
    let view = whole
        .slice_axis(ndarray::Axis(1), Slice::new(0, None, -2))
        .into_view()?;
    let outputs = positives()?
        .compile(&Device::portable())?
        .session()?
        .run_borrowed([("x", view.as_input())])?;
    assert_eq!(outputs[0], vector(&[2f32]));
    Ok(())
}
