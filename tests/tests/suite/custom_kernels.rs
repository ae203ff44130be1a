//! Kernels that users write.

use tensorplan::core::kernel::{CustomKernel, Operands};
use tensorplan::{
    Array, CompileError, DType, Device, ErrorKind, Program, Tensor, TensorType, shape,
};
use tensorplan_tests::devices;

/// Each row's elements over a threshold: their sum, and their count.
struct Over;

impl CustomKernel for Over {
    const NAME: &'static str = "over";

    fn run(operands: &mut Operands<'_>) -> tensorplan::core::Result<()> {
        let (threshold, length) = (
            operands.parameters::<f32>()?,
            operands.shape(0)?[1] as usize,
        );
        let (sums, counts) = (operands.output::<f32>(0)?, operands.output::<i64>(1)?);
        for (row, (sum, count)) in operands
            .input::<f32>(0)?
            .chunks(length)
            .zip(sums.iter_mut().zip(counts))
        {
            let kept = row.iter().filter(|&&element| element > threshold);
            (*sum, *count) = (kept.clone().sum(), kept.count() as i64);
        }
        Ok(())
    }
}

/// The kernel, on the columns of its input.
fn program(counts: DType) -> Program {
    let define = |program: &mut tensorplan::FunctionBuilder| {
        let x = program.input("x", DType::F32, shape![2, "columns"])?;
        let types = [DType::F32, counts].map(|dtype| TensorType {
            dtype,
            shape: shape!["columns"],
        });
        let results =
            Tensor::call_kernel("over", &2.5f32.to_ne_bytes(), &[x.transpose()?], &types)?;
        program.output("y", &results[0].add(results[1].cast(DType::F32)?.mul(100))?);
        Ok(())
    };
    Program::trace(define).unwrap()
}

fn input() -> [Array; 1] {
    [Array::new(&[1f32, 2.0, 3.0, 0.0, 5.0, 6.0], &[2, 3]).unwrap()]
}

#[test]
fn a_saved_program_calls_the_kernel_that_its_device_was_given() {
    let file = tempfile::NamedTempFile::new().unwrap();
    program(DType::I64).save(file.path()).unwrap();
    for device in devices::all() {
        let outputs = devices::run(
            &Program::load(file.path()).unwrap(),
            &device.with_kernel::<Over>(),
            &input(),
        )
        .unwrap();
        assert_eq!(outputs[0].as_slice::<f32>().unwrap(), [0.0, 105.0, 209.0]);
    }
}

#[test]
fn a_missing_kernel_and_a_wrong_dtype_are_named() {
    let error = devices::run(&program(DType::I64), &Device::portable(), &input()).unwrap_err();
    assert!(
        matches!(&error, tensorplan::Error::Compile(CompileError::InNode { cause, .. }) if matches!(&**cause, CompileError::MissingKernel { name } if name == "over")),
        "{error}"
    );
    let error = devices::run(
        &program(DType::I32),
        &Device::portable().with_kernel::<Over>(),
        &input(),
    )
    .unwrap_err();
    assert_eq!(
        error.kind(),
        Some(ErrorKind::DTypeMismatch {
            expected: DType::I64,
            got: DType::I32
        })
    );
}
