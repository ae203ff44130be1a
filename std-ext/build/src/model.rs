//! One model of a firmware, and the choices for it.

use crate::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};
use tensorplan_compiler::report::Report;
use tensorplan_compiler::{Compiled, Extended, Interface, Options, emit};
use tensorplan_core::Chip;
use tensorplan_core::kernel::{Custom, CustomKernel, KernelEntry, Mcu};
use tensorplan_formats::CustomOperators;
use tensorplan_graph::{Bindings, Dim, Function};

/// A model to generate a module for.
#[derive(Clone, Debug)]
#[must_use = "nothing happens until `generate` is called"]
pub struct Model {
    source: Source,
    name: String,
    bindings: Bindings,
    options: Options,
    operators: CustomOperators,
    kernels: Vec<KernelEntry>,
}

#[derive(Clone, Debug)]
enum Source {
    File(PathBuf),
    Function(Box<Function<Dim>>),
}

impl Model {
    /// The model in a file. Its module is named after the file's stem.
    pub fn new(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        Self::with_source(
            &path.file_stem().unwrap_or_default().to_string_lossy(),
            Source::File(path.into()),
        )
    }

    /// A program that was written in Rust.
    pub fn from_function(name: &str, function: Function<Dim>) -> Self {
        Self::with_source(name, Source::Function(function.into()))
    }

    fn with_source(name: &str, source: Source) -> Self {
        Self {
            source,
            name: name.to_owned(),
            bindings: Bindings::new(),
            options: Options::new(Interface::Firmware),
            operators: CustomOperators::default(),
            kernels: Vec::new(),
        }
    }

    /// The name to pass to `include_model!`.
    pub fn name(self, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..self
        }
    }

    /// Fails the build if the arena, the state and the stack need more bytes than this.
    pub fn max_ram(mut self, bytes: usize) -> Self {
        self.options.max_ram = Some(bytes);
        self
    }

    /// Keeps the inputs intact through a run, at some cost in RAM.
    pub fn preserve_inputs(mut self) -> Self {
        self.options.preserve_inputs = true;
        self
    }

    /// Sets the size of a named dimension.
    pub fn dim(mut self, name: &str, size: usize) -> Self {
        self.bindings.insert(name.to_owned(), size);
        self
    }

    /// Supplies operators that the model uses and the importers lack.
    pub fn operators(self, operators: CustomOperators) -> Self {
        Self { operators, ..self }
    }

    /// Supplies a kernel that the program calls. The module names it by its `PATH`.
    pub fn kernel<K: CustomKernel>(mut self) -> Self {
        self.kernels.push(KernelEntry::of::<Custom<K>>());
        self
    }

    /// Writes the module to `OUT_DIR`, and tells Cargo which core it is for and what it takes.
    pub fn generate(self) -> Result<Report, Error> {
        let variable = |name| env::var_os(name).ok_or(Error::NotInBuildScript(name));
        let path = Path::new(&variable("OUT_DIR")?).join(format!("{}.rs", self.name));
        let (function, model) = match self.source {
            Source::File(path) => {
                // An ONNX model may keep its weights beside it.
                let weights =
                    Some(path.with_added_extension("data")).filter(|weights| weights.exists());
                for file in weights.iter().chain([&path]) {
                    println!("cargo::rerun-if-changed={}", file.display());
                }
                (
                    tensorplan_formats::load_model_with(&path, &self.operators)?,
                    path.display().to_string(),
                )
            }
            Source::Function(function) => (*function, self.name.clone()),
        };
        let in_model = |cause| Error::Compile {
            model: model.clone(),
            cause,
        };
        let target = Extended::new(Arc::new(Mcu), &self.kernels);
        let function = function
            .specialize(&self.bindings)
            .map_err(|cause| in_model(cause.into()))?;
        let compiled =
            tensorplan_compiler::compile(&function, &target, self.options).map_err(in_model)?;
        fs::write(&path, emit::rust_module(&compiled).map_err(in_model)?)
            .map_err(|cause| Error::Write { path, cause })?;

        let [triple, flags] = [
            variable("TARGET")?,
            variable("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default(),
        ];
        let chip = Chip::infer(&triple.to_string_lossy(), &flags.to_string_lossy());
        let loops = if chip.is_some_and(Chip::has_dsp) {
            "DSP"
        } else {
            "scalar"
        };
        let Report {
            ram_bytes,
            constant_bytes,
            ..
        } = compiled.report;
        println!(
            "cargo::warning=tensorplan built {:?} for {} with {loops} kernels: {ram_bytes} bytes of RAM, {constant_bytes} of constants",
            self.name,
            chip.map_or("this host", Chip::name),
        );
        Ok(compiled.report)
    }
}

/// The plan that firmware gets. It is the same for every core: `tensorplan-core`
/// picks its inner loops when the firmware is built.
pub fn compile_firmware(
    function: &Function<Dim>,
    bindings: &Bindings,
    options: Options,
) -> tensorplan_compiler::Result<Compiled> {
    tensorplan_compiler::compile(
        &function.specialize(bindings)?,
        &Mcu,
        Options {
            interface: Interface::Firmware,
            ..options
        },
    )
}
