//! Every int8 kernel against the naive layers.

use tensorplan::core::descriptor::QuantizedSoftmax;
use tensorplan::{Array, DType, FunctionBuilder, Program};
use tensorplan_tests::devices;
use tensorplan_tests::int8_layers::Layers;

#[test]
fn random_layers_equal_the_naive_ones_on_every_device() {
    let devices = devices::all();
    for seed in 0..40 {
        let layers = Layers::random(seed, 50);
        for device in &devices {
            let outputs = devices::run(&layers.program, device, &layers.inputs).unwrap();
            layers.assert_matches(&outputs, &device.to_string());
        }
    }
}

#[test]
fn softmax_is_within_one_step_of_the_real_function() {
    let (mut random, devices) = (fastrand::Rng::with_seed(0), devices::all());
    for _ in 0..100 {
        let (depth, scale) = (random.usize(1..300), 0.001 + random.f32() * random.f32());
        let logits: Vec<i8> = (0..depth).map(|_| random.i8(..)).collect();
        let mut builder = FunctionBuilder::default();
        let input = builder.input("x", DType::I8, [depth]).unwrap();
        builder.output(
            "y",
            &input
                .quantized_softmax(QuantizedSoftmax::new(1.0, scale), DType::I8)
                .unwrap(),
        );
        let program = Program::from(builder.finish().unwrap());
        let exponential = |&logit: &i8| (f64::from(logit) * f64::from(scale)).exp();
        let sum: f64 = logits.iter().map(exponential).sum();
        for device in &devices {
            let outputs =
                devices::run(&program, device, &[Array::new(&logits, &[depth]).unwrap()]).unwrap();
            for (logit, &got) in logits.iter().zip(outputs[0].as_slice::<i8>().unwrap()) {
                assert!((256.0 * exponential(logit) / sum - 128.0 - f64::from(got)).abs() <= 1.0);
            }
        }
    }
}
