//! The microcontroller cores that have names. The build script reads this file too.

/// A microcontroller core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Chip {
    CortexM0,
    CortexM3,
    CortexM4,
    CortexM7,
    CortexM33,
    CortexM55,
    Riscv32,
}

impl Chip {
    /// Every core.
    pub const ALL: [Self; 7] = [
        Self::CortexM0,
        Self::CortexM3,
        Self::CortexM4,
        Self::CortexM7,
        Self::CortexM33,
        Self::CortexM55,
        Self::Riscv32,
    ];

    /// The name that `--target` takes.
    pub const fn name(self) -> &'static str {
        match self {
            Self::CortexM0 => "cortex-m0",
            Self::CortexM3 => "cortex-m3",
            Self::CortexM4 => "cortex-m4",
            Self::CortexM7 => "cortex-m7",
            Self::CortexM33 => "cortex-m33",
            Self::CortexM55 => "cortex-m55",
            Self::Riscv32 => "riscv32",
        }
    }

    /// The core with this [name](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|chip| chip.name() == name)
    }

    /// Whether the core has `smlad` and its relatives.
    pub const fn has_dsp(self) -> bool {
        !matches!(self, Self::CortexM0 | Self::CortexM3 | Self::Riscv32)
    }

    /// The core that a build is for, from Cargo's `TARGET` and
    /// `CARGO_ENCODED_RUSTFLAGS`; `None` when it is not a microcontroller.
    ///
    /// The DSP extension is optional in Armv8-M, so without `-C target-cpu`
    /// such a target counts as the Cortex-M3 that it is a superset of.
    pub fn infer(triple: &str, encoded_flags: &str) -> Option<Self> {
        let named = encoded_flags
            .rsplit('\x1f')
            .find_map(|flag| flag.split_once("target-cpu="))
            .and_then(|(_, cpu)| Self::named(cpu));
        named.or(match triple.split('-').next()? {
            "thumbv6m" | "thumbv8m.base" => Some(Self::CortexM0),
            "thumbv7m" | "thumbv8m.main" => Some(Self::CortexM3),
            "thumbv7em" => Some(Self::CortexM4),
            architecture => architecture.starts_with("riscv32").then_some(Self::Riscv32),
        })
    }
}
