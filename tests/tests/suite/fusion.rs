//! The six guarantees, by the count of kernels and the size of the arena.

use tensorplan::DType::{F16, F32, I8};
use tensorplan::graph::Result;
use tensorplan::report::Report;
use tensorplan::{
    Array, AttentionOptions, Bindings, CompileError, ConvOptions, Device, Error, Interface, Keep,
    Options, Random, Reduction, Tensor,
};
use tensorplan_tests::{devices, functions};

const SQUARE: &[usize] = &[96, 96];

fn inputs<const N: usize>(shapes: [&[usize]; N]) -> [Array; N] {
    let mut random = Random::new(0, &Device::portable()).unwrap();
    shapes.map(|shape| random.normal(F32, shape).unwrap().to_array().unwrap())
}

fn report<const N: usize>(
    shapes: [&[usize]; N],
    device: &Device,
    function: impl Fn(&[Tensor; N]) -> Result<Tensor>,
) -> tensorplan::Result<Report> {
    let types = shapes.map(|shape| tensorplan::TensorType {
        dtype: F32,
        shape: shape.to_vec(),
    });
    functions::program(&types, |inputs| {
        Ok(vec![function(inputs.try_into().unwrap())?])
    })?
    .compile(device)?
    .report(&Bindings::new())
}

/// On every backend the function is this one kernel, the arena holds only its scratch, and
/// the result is that of its parts.
#[track_caller]
fn assert_one<const N: usize>(
    kernel: &str,
    shapes: [&[usize]; N],
    function: impl Fn(&[Tensor; N]) -> Result<Tensor>,
) {
    let arrays = inputs(shapes);
    let program = functions::program(&arrays.each_ref().map(Array::tensor_type), |inputs| {
        Ok(vec![function(inputs.try_into().unwrap())?])
    })
    .unwrap();
    let parts = devices::run_with(
        &program,
        &Device::portable(),
        Options {
            fuse: false,
            ..Options::new(Interface::Host)
        },
        &arrays,
    )
    .unwrap();
    for device in devices::all() {
        let report = report(shapes, &device, &function).unwrap();
        let kernels: Vec<_> = report
            .steps
            .iter()
            .map(|step| step.kernel.as_deref().unwrap())
            .collect();
        assert_eq!(kernels, [kernel], "on {device}: {report:#?}");
        assert!(report.buffers.is_empty(), "{report:#?}");
        assert!(
            report.arena_bytes <= 3 * (report.steps[0].scratch_bytes + 64),
            "{report:#?}"
        );
        functions::assert_near(
            &devices::run(&program, &device, &arrays).unwrap()[0],
            &parts[0],
            kernel,
        );
    }
}

#[test]
fn maps_of_maps() {
    assert_one("Map", [SQUARE, &[96], &[96, 1]], |[x, row, column]| {
        x.greater(row)?
            .where_(&x.mul(column)?.cast(F16)?, row.cast(F16)?.neg())?
            .cast(F32)?
            .tanh()
    });
    assert_one("Map", [&[40], &[40]], |[x, y]| {
        (0..3000).try_fold(x.clone(), |x, step| x.mul(0.5)?.add(y)?.minimum(step))
    });
}

#[test]
fn views_into_maps_reductions_and_products() {
    assert_one("Map", [SQUARE, &[48]], |[x, y]| {
        x.exp()?.transpose()?.slice_by(1, .., -2)?.add(y)
    });
    assert_one("Reduce", [SQUARE], |[x]| {
        x.transpose()?
            .slice(0, 3..)?
            .broadcast_to([2, 93, 96])?
            .max([0, 2])
    });
    assert_one("Gemm", [&[3, 20, 96], SQUARE], |[x, y]| {
        x.slice_by(2, .., 2)?
            .matmul(&y.transpose()?.slice(0, 48..)?)
    });
}

#[test]
fn maps_around_reductions_scans_and_ordered_folds() {
    assert_one("Reduce", [SQUARE, SQUARE, &[96]], |[x, y, bias]| {
        x.sub(y)?.square()?.mean(-1)?.sqrt()?.add(bias)
    });
    assert_one("Reduce", [SQUARE], |[x]| x.abs()?.cumsum(0)?.log1p());
    assert_one("Reduce", [SQUARE], |[x]| {
        x.sin()?.fold_in_order(Reduction::Sum, ..)?.neg()
    });
    assert_one("Reduce", [SQUARE], |[x]| x.abs()?.argmax(0)?.add(1));
}

#[test]
fn a_long_reduction_adds_a_combining_pass() {
    let report = report([&[1 << 22]], &Device::cpu().unwrap(), |[x]| {
        x.square()?.sum(0)?.sqrt()
    })
    .unwrap();
    assert!(
        report.kernel_count() <= 2 && report.buffers.iter().all(|buffer| buffer.bytes < 1024),
        "{report:#?}"
    );
    // The arena has a scratch for each thread, so the bound is on one.
    assert!(
        report.steps.iter().all(|step| step.scratch_bytes < 1 << 20),
        "{report:#?}"
    );
}

#[test]
fn products_and_convolutions_with_their_epilogues() {
    assert_one("Gemm", [SQUARE, SQUARE, &[96]], |[x, y, bias]| {
        x.matmul(y)?.add(bias)?.gelu()?.add(x)
    });
    assert_one("Gemm", [SQUARE, SQUARE], |[x, y]| {
        x.matmul(y)?.relu()?.mul(0.001)?.round()?.add(-3)?.cast(I8)
    });
    assert_one(
        "Conv",
        [&[2, 8, 9, 9], &[8, 8, 3, 3], &[8, 1, 1]],
        |[x, weights, bias]| {
            x.conv(
                weights,
                ConvOptions {
                    padding: &[[1; 2]],
                    ..Default::default()
                },
            )?
            .add(bias)?
            .relu()?
            .add(x)
        },
    );
}

#[test]
fn softmax_norms_and_activations_whole_or_in_parts() {
    let last = Keep(-1);
    assert_one("Normalize", [SQUARE, SQUARE], |[x, mask]| {
        x.mul(0.5)?.add(mask)?.softmax(-1)
    });
    assert_one("Normalize", [SQUARE], |[x]| {
        let powers = x.sub(x.max(last))?.exp()?;
        powers.div(powers.sum(last))
    });
    assert_one("Normalize", [SQUARE], |[x]| {
        let shifted = x.sub(x.max(last))?;
        shifted.sub(shifted.exp()?.sum(last)?.log())
    });
    assert_one("Normalize", [SQUARE, &[96], &[96]], |[x, scale, bias]| {
        let centred = x.sub(x.mean(last))?;
        centred
            .div(centred.pow(2)?.mean(last)?.add(1e-5)?.sqrt())?
            .mul(scale)?
            .add(bias)
    });
    assert_one("Normalize", [SQUARE, &[96]], |[x, scale]| {
        let centred = x.sub(x.mean(last))?;
        let variance = centred
            .square()?
            .mean(last)?
            .sub(centred.mean(last)?.square())?
            .relu()?;
        centred.mul(variance.add(1e-3)?.rsqrt()?.mul(scale))
    });
    assert_one("Normalize", [SQUARE, &[96], &[96]], |[x, scale, bias]| {
        let factor = x
            .sub(x.mean(last))?
            .square()?
            .mean(last)?
            .add(1e-3)?
            .rsqrt()?
            .mul(scale)?;
        x.mul(&factor)?.add(bias.sub(x.mean(last)?.mul(&factor)))
    });
    assert_one("Normalize", [SQUARE, &[96]], |[x, scale]| {
        x.mul(x.square()?.mean(last)?.add(1e-5)?.rsqrt())?
            .mul(scale)
    });
    assert_one("Map", [SQUARE], |[x]| {
        x.div(2f64.sqrt())?.erf()?.add(1)?.mul(x)?.mul(0.5)
    });
    assert_one("Map", [SQUARE], |[x]| x.sigmoid()?.mul(x));
}

#[test]
fn attention_never_holds_its_scores() {
    let head: &[usize] = &[2, 50, 16];
    assert_one(
        "Attention",
        [head, head, head, &[50, 50]],
        |[q, k, v, mask]| {
            q.matmul(&k.transpose()?)?
                .mul(0.25)?
                .add(mask)?
                .softmax(-1)?
                .matmul(v)
        },
    );
    assert_one("Attention", [&[4, 50, 16], head, head], |[q, k, v]| {
        q.attention(
            k,
            v,
            AttentionOptions {
                is_causal: true,
                ..Default::default()
            },
        )
    });
    for device in devices::all() {
        let arena = |length| {
            report([&[length, 64]], &device, |[x]| {
                x.attention(x, x, Default::default())
            })
            .unwrap()
            .arena_bytes
        };
        assert_eq!(arena(3072), arena(3072 * 8));
    }
}

#[test]
fn a_chain_splits_only_past_fifteen_inputs() {
    let sum = |inputs: &[Tensor]| {
        inputs[1..]
            .iter()
            .try_fold(inputs[0].clone(), |sum, input| sum + input)
    };
    assert_one("Map", [SQUARE; 15], |inputs| sum(inputs));
    let report = report([SQUARE; 16], &Device::portable(), |inputs| sum(inputs)).unwrap();
    assert_eq!(report.kernel_count(), 2);
    assert!(
        report
            .buffers
            .iter()
            .any(|buffer| buffer.reason.contains("no room for more operands")),
        "{report:#?}"
    );
}

#[test]
fn a_marked_region_is_one_kernel_or_an_error() {
    assert_eq!(
        report([SQUARE], &Device::portable(), |[x]| Tensor::fused(|| x
            .exp()?
            .sum(0)?
            .log()))
        .unwrap()
        .kernel_count(),
        1
    );
    let error = report([SQUARE], &Device::portable(), |[x]| {
        Tensor::fused(|| x.exp()?.named("powers").matmul(x))
    })
    .unwrap_err();
    assert!(
        matches!(&error, Error::Compile(CompileError::FusionFailed { node, .. }) if node.contains("powers")),
        "{error}"
    );
}

#[test]
fn attention_as_pytorch_exports_it() {
    let tokens: &[usize] = &[2, 20, 48];
    // The first row is fully masked, and the second has a NaN.
    assert_one("Attention", [tokens, tokens, tokens], |[q, k, v]| {
        let heads = |x: &Tensor| x.reshape([2, 20, 3, 16])?.swap_axes(1, 2);
        let transposed = heads(k)?
            .reshape([6, 20, 16])?
            .transpose()?
            .reshape([2, 3, 16, 20])?;
        let mut mask = [0.0; 20];
        mask[..2].copy_from_slice(&[f32::NEG_INFINITY, f32::NAN]);
        let weights = heads(q)?
            .mul(0.5)?
            .matmul(&transposed.mul(0.5)?)?
            .add(Tensor::new(&mask, &[20, 1]))?
            .softmax(-1)?;
        weights
            .masked_fill(&weights.is_nan()?, 0)?
            .matmul(&heads(v)?)?
            .swap_axes(1, 2)?
            .reshape(tokens)
    });
}

#[test]
fn an_epilogue_may_follow_a_transpose() {
    assert_one("Gemm", [&[3, 20, 96], SQUARE, &[3]], |[x, y, bias]| {
        x.matmul(y)?.move_axis(0, -1)?.add(bias)?.relu()
    });
}
