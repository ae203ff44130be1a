//! Pairs files with a model's inputs and outputs.

use super::file::{Entry, Kind, Target};
use super::options::ReadingOptions;
use super::random;
use crate::arguments::ModelArguments;
use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use std::path::Path;
use std::time::{Duration, Instant};
use tensorplan::{Array, Bindings, Dim, Port, Program};

#[derive(Debug, Args)]
#[command(next_help_heading = "Inputs")]
pub struct InputArguments {
    /// A .npy, .npz, .safetensors, .csv, .bin, .png, .jpg or .wav file. Unnamed ones go to the
    /// remaining inputs in the model's order. FILE:ARRAY picks one array of an archive
    #[arg(long = "input", value_name = "[NAME=]FILE")]
    inputs: Vec<String>,
    #[command(flatten)]
    options: ReadingOptions,
}

/// A program, and inputs that have been checked against it.
pub struct Case {
    pub program: Program,
    pub bindings: Bindings,
    pub inputs: Vec<Array>,
    /// How long the model took to load.
    pub loading: Duration,
}

impl Case {
    fn new(
        program: Program,
        bindings: Bindings,
        inputs: Vec<Array>,
        loading: Duration,
    ) -> Result<Self> {
        let types = Vec::from_iter(inputs.iter().map(Array::tensor_type));
        Ok(Self {
            bindings: program.bind(&types, bindings)?,
            program,
            inputs,
            loading,
        })
    }

    pub fn inputs(&self) -> Vec<&Array> {
        self.inputs.iter().collect()
    }

    /// The arrays in these `[NAME=]FILE` arguments, with the types of `outputs`.
    pub fn read_expected(&self, arguments: &[String], outputs: &[Array]) -> Result<Vec<Array>> {
        let (ports, options) = (self.program.outputs(), ReadingOptions::default());
        let entries = assign(arguments, ports, "output", "--expect")?;
        let read = |((entry, port), output): ((Entry, &Port<Dim>), &Array)| {
            let mut port = port.clone();
            port.tensor_type.shape = output.shape().iter().map(Dim::from).collect();
            entry.read(&Target {
                role: "output",
                port,
                path: &entry.path,
                options: &options,
            })
        };
        entries
            .into_iter()
            .zip(ports)
            .zip(outputs)
            .map(read)
            .collect()
    }
}

impl InputArguments {
    pub fn read(&self, model: &ModelArguments) -> Result<Case> {
        let start = Instant::now();
        let ((program, mut bindings), loading) = (model.load()?, start.elapsed());
        let entries = assign(&self.inputs, program.inputs(), "input", "--input")?;
        self.check_options(&program, &entries)?;
        let mut inputs = Vec::new();
        for (entry, port) in entries.iter().zip(program.inputs()) {
            // Each input is read with the sizes that those before it have settled.
            let mut port = port.clone();
            for size in &mut port.tensor_type.shape {
                *size = size.evaluate(&bindings).map_or(size.clone(), Dim::from);
            }
            let target = Target {
                role: "input",
                port,
                path: &entry.path,
                options: &self.options,
            };
            let array = entry.read(&target)?;
            let sizes = target.shape().iter().zip(array.shape());
            bindings
                .extend(sizes.filter_map(|(size, &actual)| Some((size.name()?.into(), actual))));
            inputs.push(array);
        }
        model.blame(Case::new(program, bindings, inputs, loading))
    }

    /// The same, with random data if no input was given.
    pub fn read_or_invent(&self, model: &ModelArguments) -> Result<Case> {
        if !self.inputs.is_empty() {
            return self.read(model);
        }
        let start = Instant::now();
        let ((program, bindings), loading) = (model.load_sized()?, start.elapsed());
        self.check_options(&program, &[])?;
        let inputs = random::inputs(program.function(), &bindings);
        model.blame(inputs.and_then(|inputs| Case::new(program, bindings, inputs, loading)))
    }

    /// An option that nothing heeds would leave the user believing that it was applied.
    fn check_options(&self, program: &Program, entries: &[Entry]) -> Result<()> {
        use Kind::{Jpeg, Png, Raw, Table, Wav};
        let options = &self.options;
        options.check_names(&names(program.inputs()))?;
        let groups: [(bool, &[Kind], &str); _] = [
            (
                options.table != Default::default(),
                &[Table],
                "the options for CSV files",
            ),
            (
                options.image != Default::default(),
                &[Png, Jpeg],
                "the options for images",
            ),
            (
                options.sound != Default::default(),
                &[Wav],
                "the options for WAV files",
            ),
            (
                options.mono,
                &[Png, Jpeg, Wav],
                "--mono, which is for images and WAV files,",
            ),
            (
                options.raw_dtype.is_some(),
                &[Raw],
                "--raw-dtype, which is for .bin and .raw files,",
            ),
        ];
        for (is_given, kinds, group) in groups {
            ensure!(
                !is_given || entries.iter().any(|entry| kinds.contains(&entry.kind)),
                "{group} would do nothing, as no --input is such a file"
            );
        }
        Ok(())
    }
}

fn names(ports: &[Port<Dim>]) -> Vec<&str> {
    ports.iter().map(|port| port.name.as_str()).collect()
}

/// One entry for each port, in order. Names go first, and the rest fill what is left.
fn assign(arguments: &[String], ports: &[Port<Dim>], role: &str, flag: &str) -> Result<Vec<Entry>> {
    let names = names(ports);
    let mut slots: Vec<Option<Entry>> = names.iter().map(|_| None).collect();
    let (mut offered, mut unnamed) = (Vec::new(), Vec::new());
    for argument in arguments {
        let (name, file) = split_name(argument, &names);
        let entries = Entry::open(file)?;
        let Some(name) = name else {
            let has_names = entries
                .iter()
                .any(|entry| entry.position_among(&names).is_some());
            match has_names || !Entry::have_order(&entries) {
                true => offered.extend(entries),
                false => unnamed.extend(entries),
            }
            continue;
        };
        let Some(index) = names.iter().position(|&known| known == name) else {
            bail!("there is no {role} {name:?}; the {role}s are {names:?}");
        };
        let previous = slots[index].replace(Entry::select(entries, name, file)?);
        ensure!(previous.is_none(), "{role} {name:?} is given twice");
    }
    // An archive's arrays yield to files that are named on the command line.
    let is_named = Vec::from_iter(slots.iter().map(Option::is_some));
    let mut unused = Vec::new();
    for entry in offered {
        match entry
            .position_among(&names)
            .filter(|&index| !is_named[index])
        {
            Some(index) => ensure!(
                slots[index].replace(entry).is_none(),
                "{role} {:?} is in two archives",
                names[index]
            ),
            None => unused.push(entry.to_string()),
        }
    }
    let mut unnamed = unnamed.into_iter();
    let fill = |(slot, name): (Option<Entry>, &&str)| {
        slot.or_else(|| unnamed.next()).with_context(|| match &unused[..] {
            [] => format!("{role} {name:?} is missing; pass it with {flag} FILE"),
            unused => format!(
                "{role} {name:?} is missing; pass it with {flag} {name}=FILE, such as one of {}",
                unused.join(", ")
            ),
        })
    };
    let entries = slots
        .into_iter()
        .zip(&names)
        .map(fill)
        .collect::<Result<_>>()?;
    if let Some(extra) = unnamed.next() {
        bail!("{extra} is one too many: the model's {role}s are {names:?}");
    }
    if !unused.is_empty() {
        eprintln!("note: not used: {}", unused.join(", "));
    }
    Ok(entries)
}

/// Splits `[NAME=]FILE`. A name may itself hold `=`, and so may a path.
fn split_name<'a>(argument: &'a str, names: &[&str]) -> (Option<&'a str>, &'a str) {
    let mut splits = argument
        .match_indices('=')
        .map(|(at, _)| (&argument[..at], &argument[at + 1..]));
    let known = splits.clone().find(|(name, _)| names.contains(name));
    let unknown = splits.next().filter(|_| !Path::new(argument).exists());
    known
        .or(unknown)
        .map_or((None, argument), |(name, file)| (Some(name), file))
}
