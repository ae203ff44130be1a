//! Functions of tensors, compiled and run in every way.

use crate::devices;
use crate::reference::Number;
use tensorplan::graph::Result;
use tensorplan::{Array, Interface, Options, Program, Tensor, TensorType};

/// The program of a function, whose inputs and outputs are named by number.
pub fn program(
    types: &[TensorType],
    function: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
) -> tensorplan::Result<Program> {
    Program::trace(|program| {
        let declare = |(index, input): (usize, &TensorType)| {
            program.input(&index.to_string(), input.dtype, &input.shape)
        };
        let outputs = function(
            &types
                .iter()
                .enumerate()
                .map(declare)
                .collect::<Result<Vec<_>>>()?,
        )?;
        outputs
            .iter()
            .enumerate()
            .for_each(|(index, output)| program.output(&index.to_string(), output));
        Ok(())
    })
}

/// Checks a function on every device, with and without fusion and reuse, and on tensors.
pub fn check(
    name: &str,
    inputs: &[Array],
    function: impl Fn(&[Tensor]) -> Result<Tensor>,
    expected: &Array,
) {
    let types: Vec<_> = inputs.iter().map(Array::tensor_type).collect();
    let program = program(&types, |inputs| Ok(vec![function(inputs)?]))
        .unwrap_or_else(|error| panic!("{name}: {error}"));
    for device in devices::all() {
        for is_optimised in [true, false] {
            let options = Options {
                fuse: is_optimised,
                reuse_buffers: is_optimised,
                ..Options::new(Interface::Host)
            };
            let context = format!("{name} on {device}, with {options:?}");
            let outputs = devices::run_with(&program, &device, options, inputs)
                .unwrap_or_else(|error| panic!("{context}: {error}"));
            assert_near(&outputs[0], expected, &context);
        }
        let tensors: Vec<_> = inputs
            .iter()
            .map(|input| Tensor::constant(input.clone()).to(&device).unwrap())
            .collect();
        assert_near(
            &function(&tensors)
                .unwrap()
                .to(&device)
                .unwrap()
                .to_array()
                .unwrap(),
            expected,
            name,
        );
    }
}

pub fn assert_near(got: &Array, expected: &Array, context: &str) {
    assert_eq!(got.tensor_type(), expected.tensor_type(), "{context}");
    let scale = expected
        .scalars()
        .map(|element| element.real().abs())
        .filter(|size| size.is_finite())
        .fold(1.0, f64::max);
    let is_near = |(ours, theirs): (_, _)| {
        Number::from(ours).is_near(Number::from(theirs), got.dtype(), scale)
    };
    assert!(
        got.scalars().zip(expected.scalars()).all(is_near),
        "{context}:\n{got}\nis not\n{expected}"
    );
}
