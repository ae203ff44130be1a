//! Each error of tensors and programs, as a user meets it.

use tensorplan::DType::{F32, F64, I32};
use tensorplan::core::expression::Usage;
use tensorplan::core::kernel::Trimmed;
use tensorplan::graph::{Error as TensorError, Result};
use tensorplan::{
    Array, Bindings, Device, Dim, Error, ErrorKind, FunctionBuilder, Program, Tensor, shape,
};

/// The error matches, says this, and can be serialised.
macro_rules! assert_fails {
    ($result:expr, $pattern:pat, $text:expr) => {
        let error = $result.map(drop).unwrap_err();
        assert!(matches!(error, $pattern), "{error:?}");
        assert!(error.to_string().contains($text), "{error}");
        serde_json::to_string(&error).unwrap();
    };
}

fn matrix() -> Tensor {
    Device::portable()
        .tensor(&[1, 0, 3, 4, 5, 6], &[2, 3])
        .unwrap()
}

#[test]
fn operands_that_do_not_suit() -> Result<()> {
    let x = matrix();
    assert_fails!(
        &x + x.cast(F32),
        TensorError::DTypeConflict {
            left: I32,
            right: F32,
            ..
        },
        "add: the operands are i32 and f32"
    );
    assert_fails!(
        &x * x.transpose(),
        TensorError::IncompatibleShapes { .. },
        "mul: shapes [2, 3] and [3, 2]"
    );
    assert_fails!(
        x.matmul(&x),
        TensorError::IncompatibleShapes { .. },
        "matmul"
    );
    assert_fails!(
        x.reshape([4]),
        TensorError::IncompatibleShapes { .. },
        "reshape"
    );
    assert_fails!(
        &x + x.to(&Device::cpu().unwrap()),
        TensorError::DeviceConflict { .. },
        "on portable and on cpu"
    );
    assert_fails!(
        Tensor::ones(F32, [2])?.to_array(),
        TensorError::NoDevice,
        "no device"
    );
    assert_fails!(
        Array::zeros(F64, &[1 << 50]),
        TensorError::OutOfMemory { .. },
        "could not be allocated"
    );

    let kind = |result: Result<Tensor>| {
        result
            .and_then(|tensor| tensor.to_array())
            .unwrap_err()
            .kind()
            .unwrap()
    };
    assert_eq!(
        kind(x.exp()),
        ErrorKind::UnsupportedDType {
            dtype: I32,
            operation: "exp"
        }
    );
    assert_eq!(
        kind(x.mul(0.5)),
        ErrorKind::DTypeMismatch {
            expected: I32,
            got: F64
        }
    );
    assert_eq!(
        kind(x.sum(-3)),
        ErrorKind::InvalidAxis { axis: -3, rank: 2 }
    );
    assert!(matches!(
        kind(Tensor::new(&[1], &[2])),
        ErrorKind::SizeMismatch {
            expected: 2,
            got: 1,
            ..
        }
    ));
    assert!(matches!(
        kind(Tensor::ones(F32, [1; 100])),
        ErrorKind::RankTooLarge { rank: 100, .. }
    ));
    assert!(matches!(
        kind(x.slice(0, ..0)?.max(0)),
        ErrorKind::InvalidProblem(_)
    ));
    assert_eq!(kind(x.div(&x)), ErrorKind::DivisionByZero);
    assert_eq!(
        kind(x.take(&x, 1)),
        ErrorKind::IndexOutOfBounds { index: 3, size: 3 }
    );
    assert_eq!(
        kind(x.scatter(&x.neg()?, 0, 1)),
        ErrorKind::IndexOutOfBounds { index: -4, size: 3 }
    );
    Ok(())
}

#[test]
fn programs_that_are_put_together_wrongly() -> Result<()> {
    let (mut builder, mut other) = (FunctionBuilder::default(), FunctionBuilder::default());
    let (x, state) = (
        builder.input("x", F32, shape!["n"])?,
        builder.state(Array::zeros(F32, &[2])?)?,
    );
    assert_fails!(
        x.to(&Device::portable())?.to_array(),
        TensorError::NoValue,
        "no value yet"
    );
    assert_fails!(
        x.roll(0, 1),
        TensorError::OpenDimension { .. },
        "roll needs a fixed size, but n is open"
    );
    assert_fails!(
        builder.update(&state, &x),
        TensorError::ShapeMismatch { .. },
        "expected shape [2], got [n]"
    );
    other.output("y", &x);
    assert_fails!(
        other.finish(),
        TensorError::ForeignInput,
        "another function"
    );
    builder.input("x", F32, [1])?;
    assert_fails!(builder.finish(), TensorError::DuplicateName { .. }, "`x`");
    Ok(())
}

#[test]
fn programs_that_are_run_wrongly() -> tensorplan::Result<()> {
    let program = Program::trace(|program| {
        let (x, y) = (
            program.input("x", I32, shape!["n", 3])?,
            program.input("y", I32, shape!["n", 3])?,
        );
        program.output("quotient", &x.div(y)?.named("ratio").slice(0, 2..)?);
        Ok(())
    })?;
    let (x, cpu) = (matrix(), Device::cpu()?);
    let (compiled, tall) = (program.compile(&Device::portable())?, x.tile(&[2, 1])?);
    let mut session = compiled.session()?;
    assert_fails!(
        session.run_tensors([("x", &x), ("y", &tall)]),
        Error::InputMismatch { .. },
        "must be i32[2, 3], but is i32[4, 3]"
    );
    assert_fails!(
        session.run_tensors([("x", &x), ("y", &x.to(&cpu)?)]),
        Error::DeviceMismatch { .. },
        "is on cpu, but the program is on portable"
    );
    assert_fails!(
        session.run_tensors([("x", &tall), ("y", &tall)]),
        Error::Run { .. },
        "ratio"
    );
    assert_fails!(
        compiled.report(&Bindings::new()),
        Error::Graph(TensorError::UnboundDimension { .. }),
        "`n`"
    );
    assert_fails!(
        compiled.report(&[("n".into(), 1)].into()),
        Error::Graph(TensorError::InvalidDimension { .. }),
        "negative"
    );
    assert_fails!(
        Device::named("abacus"),
        Error::UnsupportedDevice { .. },
        "abacus"
    );

    const FLOATS: Usage = Usage::NONE.with_dtype(F32);
    let small = program.compile(&Device::new(
        "small",
        Trimmed::<{ u64::MAX }, { FLOATS.dtypes }, { u16::MAX }>,
    ))?;
    let result = small.report(&[("n".into(), 4)].into());
    assert_eq!(
        result.as_ref().unwrap_err().kind(),
        Some(ErrorKind::UnsupportedDTypeForTarget { dtype: I32 })
    );
    assert_fails!(
        result,
        Error::UnsupportedDTypeForDevice { dtype: I32, .. },
        "the device small has no kernels for i32"
    );

    let mut function = program.function().clone();
    function.outputs[0].tensor_type.shape[1] = Dim::from(9);
    assert_fails!(
        Program::from(function)
            .compile(&cpu)?
            .report(&[("n".into(), 4)].into()),
        Error::Compile(_),
        "malformed"
    );
    Ok(())
}
