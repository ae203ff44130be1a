//! Runs a model with two operators that tensorplan lacks: one as a composite, one as a kernel.
//!
//! ```text
//! own_operators (float[batch, 5] x) => (float[batch] y) {
//!     waves = example.Snake<frequency = 2.0>(x)
//!     y = example.Median(waves)
//! }
//! ```

use tensorplan::core::kernel::{CustomKernel, Operands};
use tensorplan::{Array, CustomOperators, DType, Device, Program, Tensor, TensorType};

/// The middle element of each row.
struct Median;

impl CustomKernel for Median {
    const NAME: &'static str = "median";

    fn run(operands: &mut Operands<'_>) -> tensorplan::core::Result<()> {
        let length = operands.shape(0)?[1] as usize;
        let (medians, rows) = (operands.output::<f32>(0)?, operands.input::<f32>(0)?);
        for (median, row) in medians.iter_mut().zip(rows.chunks(length)) {
            let is_high =
                |value: &f32| row.iter().filter(|other| *other <= value).count() > length / 2;
            *median = row.iter().copied().filter(is_high).fold(f32::NAN, f32::min);
        }
        Ok(())
    }
}

fn main() -> tensorplan::Result<()> {
    let operators = CustomOperators::default()
        .with("example.Snake", |node| {
            let (x, frequency) = (node.input(0)?, node.float("frequency").unwrap_or(1.0));
            Ok(vec![
                x.mul(frequency)?.sin()?.square()?.div(frequency)?.add(x)?,
            ])
        })
        .with("example.Median", |node| {
            let rows = node.input(0)?.clone();
            let medians = TensorType {
                dtype: DType::F32,
                shape: vec![rows.size(0)?],
            };
            Tensor::call_kernel(Median::NAME, &[], &[rows], &[medians])
        });
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/own_operators.onnx");
    let device = Device::portable().with_kernel::<Median>();
    let mut session = Program::load_with(path, &operators)?
        .compile(&device)?
        .session()?;

    let outputs = session.run([("x", &Array::new(&[3.0f32, -1.0, 0.5, 2.0, -4.0], &[1, 5])?)])?;
    println!("{}", outputs[0]);
    assert!((outputs[0].as_slice::<f32>()?[0] - (0.5 + 1f32.sin().powi(2) / 2.0)).abs() < 1e-6);
    Ok(())
}

#[test]
fn both_operators_run() -> tensorplan::Result<()> {
    main()
}
