//! Runs a descriptor on every backend, through random strides and dirty memory.

use crate::devices;
use crate::reference::{Number, Numbers, indices};
use fastrand::Rng;
use std::sync::LazyLock;
use tensorplan::core::backend::{Backend, KernelBackend};
use tensorplan::core::descriptor::{Descriptor, accumulator};
use tensorplan::core::kernel::{Mcu, Portable, Target};
use tensorplan::core::tensor::{Input, LayoutBuf, Output};
use tensorplan::graph::AlignedBytes;
use tensorplan::{Complex, Scalar, cpu::Cpu};

/// NaN in every float dtype.
const DIRT: u8 = 0xFF;

static THREADED: LazyLock<Cpu> = LazyLock::new(|| devices::threaded(3));

/// A tensor in dirty memory, with its axes in any order and direction, and gaps between.
struct Strewn {
    layout: LayoutBuf<8>,
    memory: AlignedBytes,
}

impl Strewn {
    /// Axes along which an input does not change are broadcast.
    fn new(numbers: &Numbers, is_input: bool, is_plain: bool, random: &mut Rng) -> Self {
        let (shape, mut order) = (
            &numbers.shape,
            Vec::from_iter((0..numbers.shape.len()).rev()),
        );
        let is_plain = is_plain || random.bool();
        if !is_plain {
            random.shuffle(&mut order);
        }
        let (mut strides, mut offset, mut span) = (vec![0; shape.len()], 0, 1);
        for axis in order {
            let is_constant = |index: &Vec<usize>| {
                numbers.at(index)
                    == numbers.at(&[&index[..axis], &[0], &index[axis + 1..]].concat())
            };
            if is_input && !is_plain && indices(shape).iter().all(is_constant) {
                continue;
            }
            span += usize::from(!is_plain && random.u8(..3) == 0);
            let is_reversed = !is_plain && random.u8(..4) == 0;
            strides[axis] = if is_reversed {
                -(span as isize)
            } else {
                span as isize
            };
            offset += if is_reversed {
                shape[axis].saturating_sub(1) * span
            } else {
                0
            };
            span *= shape[axis].max(1);
        }
        let mut memory = AlignedBytes::zeroed(span * numbers.dtype.size()).unwrap();
        memory.fill(DIRT);
        Self {
            layout: LayoutBuf::strided(numbers.dtype, shape, &strides, offset).unwrap(),
            memory,
        }
    }

    fn places(&self) -> Vec<std::ops::Range<usize>> {
        let (layout, bytes) = (self.layout.layout(), self.layout.layout().dtype().size());
        indices(layout.shape())
            .iter()
            .map(|index| layout.position(index).unwrap() * bytes)
            .map(|start| start..start + bytes)
            .collect()
    }

    fn holding(mut self, numbers: &Numbers) -> Self {
        for (place, &number) in self.places().into_iter().zip(&numbers.elements) {
            self.memory[place.clone()]
                .copy_from_slice(&Scalar::from(number).to_bytes(numbers.dtype)[..place.len()]);
        }
        self
    }

    /// The elements. Everything between them must still be dirt.
    fn into_numbers(mut self) -> Vec<Number> {
        let (dtype, places) = (self.layout.layout().dtype(), self.places());
        let numbers = places
            .iter()
            .map(|place| Scalar::read(dtype, &self.memory[place.clone()]).into())
            .collect();
        places
            .into_iter()
            .for_each(|place| self.memory[place].fill(DIRT));
        assert!(
            self.memory.iter().all(|&byte| byte == DIRT),
            "a gap was written"
        );
        numbers
    }
}

pub struct Case<'a> {
    pub descriptor: Descriptor<'a>,
    pub inputs: Vec<Numbers>,
    pub expected: Vec<Numbers>,
    /// The size of the values that rounding errors are relative to.
    pub scale: f64,
}

impl Case<'_> {
    pub fn check(&self, random: &mut Rng) {
        self.check_on("portable", Portable, random);
        self.check_on("mcu", Mcu, random);
        devices::cpus().for_each(|(name, cpu)| self.check_on(name, cpu, random));
        self.check_on("three threads", THREADED.clone(), random);
    }

    /// Whether alpha and beta apply to the output as it is expected, with no rounding between.
    fn blends_plainly(&self) -> bool {
        let [output] = &self.expected[..] else {
            return false;
        };
        let is_plain_product = self
            .descriptor
            .after()
            .is_none_or(|after| after.is_identity());
        let is_real = !output.dtype.is_narrow_float() && output.dtype.real().is_float();
        match self.descriptor {
            Descriptor::Gemm(_) => {
                is_real && is_plain_product && accumulator(self.inputs[0].dtype) == output.dtype
            }
            Descriptor::GroupedGemm(_) => false,
            _ => {
                is_real
                    && output
                        .elements
                        .iter()
                        .all(|element| element.wide().norm() < 1e30)
            }
        }
    }

    fn check_on(&self, name: &str, target: impl Target, random: &mut Rng) {
        let is_plain = matches!(self.descriptor, Descriptor::GroupedGemm(_));
        let sources: Vec<_> = self
            .inputs
            .iter()
            .map(|input| Strewn::new(input, true, is_plain, random).holding(input))
            .collect();
        let mut targets: Vec<_> = self
            .expected
            .iter()
            .map(|output| Strewn::new(output, false, is_plain, random))
            .collect();
        let (mut expected, mut blend) = (self.expected.clone(), [1.0, 0.0]);
        if self.blends_plainly() && random.u8(..3) == 0 {
            blend = [-1.5, [0.0, 0.5][random.usize(..2)]];
            let old = Numbers::random(expected[0].dtype, &expected[0].shape, false, random);
            let blended = |new: Number, old: Number| -> Complex<f64> {
                new.cast(self.expected[0].dtype).wide() * blend[0] + old.wide() * blend[1]
            };
            expected[0]
                .elements
                .iter_mut()
                .zip(&old.elements)
                .for_each(|(new, &old)| *new = Number::Float(blended(*new, old)));
            if blend[1] != 0.0 {
                targets = vec![targets.remove(0).holding(&old)];
            }
        }

        let backend = KernelBackend::<_, 8>(target);
        let layouts: Vec<_> = sources
            .iter()
            .chain(&targets)
            .map(|operand| operand.layout.layout())
            .collect();
        let context = format!(
            "on {name} with {blend:?}: {:?} of {layouts:?}",
            self.descriptor
        );
        assert!(backend.supports(&self.descriptor), "{context}");
        let plan = backend
            .plan(&mut (), &self.descriptor, &layouts)
            .unwrap_or_else(|error| panic!("{error} {context}"));
        let (size, inputs) = (
            backend.workspace_size(&plan),
            Vec::from_iter(
                sources
                    .iter()
                    .map(|source| Input::new(source.layout.layout(), &source.memory)),
            ),
        );
        let mut outputs: Vec<_> = targets
            .iter_mut()
            .map(|target| Output::new(target.layout.layout(), &mut target.memory))
            .collect();
        let mut workspace = vec![DIRT; size + 256];
        let result = backend.execute(
            &mut (),
            &plan,
            blend[0].into(),
            &inputs,
            blend[1].into(),
            &mut outputs,
            &mut workspace[1..=size],
        );
        result.unwrap_or_else(|error| panic!("{error} {context}"));
        assert!(
            workspace[size + 1..].iter().all(|&byte| byte == DIRT),
            "the workspace overflowed {context}"
        );

        for (
            target,
            Numbers {
                dtype, elements, ..
            },
        ) in targets.into_iter().zip(expected)
        {
            for (position, (got, expected)) in
                target.into_numbers().into_iter().zip(elements).enumerate()
            {
                let expected = expected.cast(dtype);
                assert!(
                    got.is_near(expected, dtype, self.scale),
                    "element {position} is {got:?}, not {expected:?}, {context}"
                );
            }
        }
    }
}
