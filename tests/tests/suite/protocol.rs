//! Plan, then execute, on caller-owned memory.

use tensorplan::core::backend::{Backend, KernelBackend};
use tensorplan::core::descriptor::{Descriptor, Quantized, QuantizedConv, Window};
use tensorplan::core::fixed_point::{Multiplier, OutputRange};
use tensorplan::core::kernel::{Mcu, Portable, Target};
use tensorplan::core::tensor::{Input, LayoutBuf, Output, Slice, View, ViewMut};
use tensorplan::core::{DType, ErrorKind, Result, Scalar};
use tensorplan_graph::AlignedBytes;
use tensorplan_tests::devices;
use tensorplan_tests::int8_reference::{self, Image};

const CONV: QuantizedConv = QuantizedConv {
    window: [Window {
        padding: [1, 1],
        ..Window::of(3)
    }; 2],
    input_zero_point: -7,
    weight_zero_point: 0,
    output: OutputRange::full(3),
    residual: None,
};

/// A channels-first image, a broadcast bias, and an output in every other element.
fn convolve_views(target: impl Target) {
    let mut random = fastrand::Rng::with_seed(0);
    let (image, weights) = (
        Image::from_fn([1, 5, 4, 6], |_| random.i8(..)),
        Image::from_fn([7, 3, 3, 6], |_| random.i8(-127..)),
    );
    let multiplier = Multiplier::from_real(0.002);
    let expected = int8_reference::conv(&CONV, &image, &weights, &[100; 7], &[multiplier]);

    let planes = Image::from_fn([1, 6, 5, 4], |[_, channel, y, x]| {
        image.data[(y * 4 + x) * 6 + channel]
    });
    let source = View::<_, 4>::new(&planes.data, &planes.shape)
        .unwrap()
        .permute(&[0, 2, 3, 1])
        .unwrap();
    let filters = View::<_, 4>::new(&weights.data, &weights.shape).unwrap();
    let bias = View::<i32, 1>::new(&[100], &[1])
        .unwrap()
        .broadcast(&[7])
        .unwrap();
    let factors = [multiplier.mantissa, multiplier.exponent];
    let factors = View::<_, 2>::new(&factors, &[1, 2]).unwrap();
    let mut spaced = [99i8; 2 * 140];
    let mut result = ViewMut::<_, 4>::new(&mut spaced, &[1, 5, 4, 14])
        .unwrap()
        .slice(
            3,
            Slice {
                start: 0,
                count: 7,
                step: 2,
            },
        )
        .unwrap();

    let (backend, descriptor) = (
        KernelBackend::<_, 4>(target),
        Descriptor::Quantized(Quantized::Conv(CONV)),
    );
    let inputs = [
        source.as_input(),
        filters.as_input(),
        bias.as_input(),
        factors.as_input(),
    ];
    let layouts: Vec<_> = inputs
        .iter()
        .map(Input::layout)
        .chain([result.layout()])
        .collect();
    assert!(backend.supports(&descriptor));
    let plan = backend.plan(&mut (), &descriptor, &layouts).unwrap();
    let size = backend.workspace_size(&plan);
    let mut memory = vec![0xAB; size + 2];
    backend
        .execute(
            &mut (),
            &plan,
            Scalar::ONE,
            &inputs,
            Scalar::ZERO,
            &mut [result.as_output()],
            &mut memory[1..=size],
        )
        .unwrap();

    assert_eq!(
        Vec::from_iter(spaced.iter().copied().step_by(2)),
        expected.data
    );
    assert!(spaced[1..].iter().step_by(2).all(|&between| between == 99));
    assert_eq!([memory[0], memory[size + 1]], [0xAB; 2]);
}

#[test]
fn strided_and_broadcast_operands_work_on_every_backend() {
    convolve_views(Portable);
    convolve_views(Mcu);
    devices::cpus().for_each(|(_, cpu)| convolve_views(cpu));
    convolve_views(devices::threaded(2));
}

/// A copy of a 2×2 `i32` matrix with a leading dimension of 3.
struct Attempt {
    source: std::ops::Range<usize>,
    source_layout: LayoutBuf<2>,
    alpha: f64,
    workspace_shortfall: usize,
}

impl Attempt {
    fn sound() -> Self {
        let source_layout = LayoutBuf::strided(DType::I32, &[2, 2], &[3, 1], 0).unwrap();
        Self {
            source: 0..20,
            source_layout,
            alpha: 1.0,
            workspace_shortfall: 0,
        }
    }

    fn execute(self) -> Result<()> {
        let (backend, dense) = (
            KernelBackend::<_, 2>(Portable),
            LayoutBuf::<2>::dense(DType::I32, &[2, 2])?,
        );
        let plan = backend.plan(
            &mut (),
            &Descriptor::COPY,
            &[Self::sound().source_layout.layout(), dense.layout()],
        )?;
        let (source, mut target) = (AlignedBytes::zeroed(32).unwrap(), [7i32; 4]);
        let input = Input::new(self.source_layout.layout(), &source[self.source]);
        let output = Output::new(dense.layout(), bytemuck::cast_slice_mut(&mut target));
        let mut workspace = vec![0; backend.workspace_size(&plan) - self.workspace_shortfall];
        let result = backend.execute(
            &mut (),
            &plan,
            self.alpha.into(),
            &[input],
            Scalar::ZERO,
            &mut [output],
            &mut workspace,
        );
        assert_eq!(
            target,
            [if result.is_ok() { 0 } else { 7 }; 4],
            "an error leaves the output untouched"
        );
        result
    }

    fn error(self) -> ErrorKind {
        self.execute().unwrap_err().kind
    }
}

#[test]
fn each_fault_in_a_call_has_its_own_error() {
    let sound = Attempt::sound;
    sound().execute().unwrap();
    assert_eq!(
        Attempt {
            source: 0..16,
            ..sound()
        }
        .error(),
        ErrorKind::BufferTooSmall { needed: 5, got: 4 }
    );
    assert_eq!(
        Attempt {
            source: 1..21,
            ..sound()
        }
        .error(),
        ErrorKind::MisalignedOperand { needed: 4 }
    );
    assert!(matches!(
        Attempt {
            alpha: 2.0,
            ..sound()
        }
        .error(),
        ErrorKind::Unsupported(_)
    ));
    assert!(
        matches!(Attempt { workspace_shortfall: 1, ..sound() }.error(), ErrorKind::WorkspaceTooSmall { needed, got } if needed == got + 1)
    );
    let with = |dtype| {
        Attempt {
            source_layout: LayoutBuf::dense(dtype, &[2, 2]).unwrap(),
            ..sound()
        }
        .error()
    };
    assert_eq!(
        with(DType::F32),
        ErrorKind::DTypeMismatch {
            expected: DType::I32,
            got: DType::F32
        }
    );
    assert!(matches!(with(DType::I32), ErrorKind::InvalidLayout(_)));
}

#[test]
fn planning_refuses_what_contradicts_itself() {
    let backend = KernelBackend::<_, 2>(Portable);
    let motionless = Descriptor::Quantized(Quantized::Conv(QuantizedConv {
        window: [Window {
            stride: 0,
            ..Window::of(1)
        }; 2],
        ..CONV
    }));
    assert!(!backend.supports(&motionless));
    assert!(matches!(
        backend.plan(&mut (), &motionless, &[]).unwrap_err().kind,
        ErrorKind::InvalidProblem(_)
    ));

    let [one, three] = [1, 3].map(|size| LayoutBuf::<1>::dense(DType::I8, &[size]).unwrap());
    let copy = |to: &LayoutBuf<1>| {
        backend
            .plan(&mut (), &Descriptor::COPY, &[three.layout(), to.layout()])
            .unwrap_err()
            .kind
    };
    assert!(matches!(
        copy(&one),
        ErrorKind::SizeMismatch {
            expected: 3,
            got: 1,
            ..
        }
    ));
    assert!(matches!(
        copy(&one.broadcast(&[3]).unwrap()),
        ErrorKind::InvalidLayout(_)
    ));
}
