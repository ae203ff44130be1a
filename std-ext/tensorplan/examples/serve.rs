//! Serves a BERT-like encoder from several threads, which share one copy of its weights.
//!
//!     cargo run --release --example serve -- MODEL.onnx CLIENTS THREADS < REQUESTS
//!
//! Each line is a request: the lengths of the texts in its batch. It prints each one's seconds.

use std::error::Error;
use std::sync::Mutex;
use std::time::Instant;
use std::{env, io, thread};
use tensorplan::cpu::Cpu;
use tensorplan::{Array, DType, Program, Session};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> Result<()> {
    let [_, model, clients, threads] = &Vec::from_iter(env::args())[..] else {
        return Err("usage: serve MODEL.onnx CLIENTS THREADS".into());
    };
    let program = Program::load(model)?.compile(&Cpu::with_threads(threads.parse()?)?.into())?;
    let requests = Mutex::new(
        io::stdin()
            .lines()
            .collect::<io::Result<Vec<_>>>()?
            .into_iter(),
    );
    let next = || requests.lock().ok()?.next();
    let serve = || -> Result<()> {
        let mut session = program.session()?;
        while let Some(request) = next() {
            let lengths = request
                .split_whitespace()
                .map(str::parse)
                .collect::<std::result::Result<Vec<_>, _>>()?;
            println!("{}", answer(&mut session, &lengths)?);
        }
        Ok(())
    };
    thread::scope(|scope| {
        let clients: Vec<_> = (0..clients.parse()?)
            .map(|_: usize| scope.spawn(serve))
            .collect();
        clients
            .into_iter()
            .try_for_each(|client| client.join().map_err(|_| "a client panicked")?)
    })
}

/// Pads the batch to its longest text, and masks the padding.
fn answer(session: &mut Session, lengths: &[usize]) -> Result<f64> {
    let shape = [lengths.len(), lengths.iter().copied().max().unwrap_or(0)];
    let mask: Vec<i64> = lengths
        .iter()
        .flat_map(|&length| (0..shape[1]).map(move |token| (token < length).into()))
        .collect();
    let ids: Vec<i64> = mask
        .iter()
        .zip(0..)
        .map(|(is_real, place)| is_real * (1000 + place))
        .collect();
    let inputs = [
        Array::new(&ids, &shape)?,
        Array::new(&mask, &shape)?,
        Array::zeros(DType::I64, &shape)?,
    ];
    let start = Instant::now();
    session.run(
        ["input_ids", "attention_mask", "token_type_ids"]
            .into_iter()
            .zip(&inputs),
    )?;
    Ok(start.elapsed().as_secs_f64())
}
