//! One way of timing, for every contestant.

use anyhow::{Context, Result};
use std::hint::black_box;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tensorplan::{Array, DType, Device, Program, Random, Tensor};

const BATCH: Duration = Duration::from_millis(10);
const BATCHES: usize = 9;
/// Long enough for the last contestant's threads to stop spinning.
const PAUSE: Duration = Duration::from_millis(30);

/// The seconds of one call, in the fastest of a few batches.
pub fn time<T>(mut call: impl FnMut() -> T) -> f64 {
    std::thread::sleep(PAUSE);
    let mut batch = |calls: u32| {
        let start = Instant::now();
        (0..calls).for_each(|_| drop(black_box(call())));
        start.elapsed()
    };
    let mut calls = 1;
    while batch(calls) < BATCH {
        calls *= 2;
    }
    (0..BATCHES)
        .map(|_| batch(calls).as_secs_f64() / f64::from(calls))
        .fold(f64::INFINITY, f64::min)
}

/// tensorplan on a device, and PyTorch in a process of its own.
pub struct Bench {
    pub device: Device,
    pytorch: Child,
}

impl Bench {
    pub fn new(device: Device, threads: usize) -> Result<Self> {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/time_pytorch.py");
        let mut command = Command::new("python3");
        command
            .arg(script)
            .arg(threads.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        Ok(Self {
            device,
            pytorch: command.spawn()?,
        })
    }

    pub fn random(&self, seed: u64, dtype: DType, shape: [usize; 2]) -> Result<Array> {
        Ok(Random::new(seed, &self.device)?
            .normal(dtype, shape)?
            .to_array()?)
    }

    /// A compiled program of two inputs, run into buffers that it is given.
    pub fn tensorplan(
        &self,
        inputs: [&Array; 2],
        function: impl Fn(&Tensor, &Tensor) -> tensorplan::graph::Result<Tensor>,
    ) -> Result<(f64, Array)> {
        let program = Program::trace(|program| {
            let x = program.input("x", inputs[0].dtype(), inputs[0].shape())?;
            let y = program.input("y", inputs[1].dtype(), inputs[1].shape())?;
            program.output("result", &function(&x, &y)?);
            Ok(())
        })?;
        let mut session = program.compile(&self.device)?.session()?;
        let mut outputs = session.allocate_outputs(&inputs)?;
        Ok((
            time(|| session.run_into(&inputs, &mut outputs).unwrap()),
            outputs[0].clone(),
        ))
    }

    /// The same function on tensors: it is recorded, found in the cache, and read.
    pub fn tensors(
        &self,
        inputs: [&Array; 2],
        function: impl Fn(&Tensor, &Tensor) -> tensorplan::graph::Result<Tensor>,
    ) -> Result<f64> {
        let [x, y] = inputs.map(|input| Tensor::constant(input.clone()).to(&self.device));
        let (x, y) = (x?, y?);
        Ok(time(|| function(&x, &y).unwrap().to_array().unwrap()))
    }

    pub fn pytorch(&mut self, case: &str, like: &Array) -> Result<f64> {
        let (requests, answers) = self
            .pytorch
            .stdin
            .as_mut()
            .zip(self.pytorch.stdout.as_mut())
            .context("no pipes")?;
        writeln!(
            requests,
            "{case} {} {} {}",
            like.dtype(),
            like.shape()[0],
            like.shape()[1]
        )?;
        let mut answer = String::new();
        BufReader::new(answers).read_line(&mut answer)?;
        answer.trim().parse().context("python3 needs PyTorch")
    }
}
