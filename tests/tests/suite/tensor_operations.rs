//! The tensor operations, against PyTorch and NumPy. `scripts/tensor_references.py` has
//! their side of each line.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use tensorplan::DType::{self, F32, I64};
use tensorplan::graph::Result;
use tensorplan::{
    Array, AttentionOptions, ConvOptions, Device, Interpolation, Keep, PadMode, Random, Reduction,
    Tensor, npz, safetensors, shape,
};
use tensorplan_tests::{cases, devices, functions};

static REFERENCES: LazyLock<BTreeMap<String, Array>> =
    LazyLock::new(|| npz::load(cases::root().join("tests/references/operations.npz")).unwrap());

fn check<const N: usize>(
    name: &str,
    inputs: [&str; N],
    function: impl Fn(&[Tensor; N]) -> Result<Tensor>,
) {
    let inputs = inputs.map(|input| REFERENCES[input].clone());
    functions::check(
        name,
        &inputs,
        |inputs| function(inputs.try_into().unwrap()),
        &REFERENCES[name],
    );
}

#[test]
fn elementwise() {
    let check = |name, function: fn(&[Tensor; 3]) -> _| check(name, ["x", "y", "n"], function);
    check("operators", |[x, y, _]| 1.5 - (((x * y)? + 2)? / -y)?);
    check("comparisons", |[x, y, n]| {
        (x.greater(y)? ^ (x.greater_equal(0.5)? & !y.less(0)?))? | n.equal(1)
    });
    check("bits", |[.., n]| (((n << 3)? >> 1)? & 22)? | !n);
    check("modulo", |[.., n]| n.full_like(7)?.modulo(n.mul(2)?.add(1)));
    check("floor_div", |[.., n]| {
        n.full_like(7)?.floor_div(n.mul(2)?.add(1))
    });
    check("float_modulo", |[x, y, _]| x.select(0, 0)?.modulo(y));
    check("where", |[x, y, n]| {
        n.greater(0)?
            .where_(x, y)?
            .masked_fill(&n.equal(-1)?, 9)?
            .clamp(-1, 5)
    });
    check("finite", |[_, y, n]| {
        let mixed = y.log()?.div(n.cast(F32))?;
        mixed.is_finite()?.cast(I64)? + mixed.is_infinite()?.cast(I64)?.mul(2)
    });
    check("logarithms", |[_, y, _]| {
        y.abs()?
            .log2()?
            .add(y.abs()?.log10())?
            .add(y.abs()?.rsqrt())
    });
    check("activations", |[_, y, _]| {
        Tensor::stack(
            &[
                y.leaky_relu(0.1)?,
                y.elu(0.5)?,
                y.softplus()?,
                y.mul(3)?.hard_swish()?,
                y.gelu()?,
                y.gelu_tanh()?,
                y.silu()?,
                y.erf()?,
            ],
            0,
        )
    });
    check("complex", |[x, y, _]| {
        let z = x.select(0, 0)?.select(0, 0)?.complex(y)?;
        z.sqrt()?
            .mul(z.conj())?
            .div(z.exp())?
            .add(z.log()?.sin())?
            .matmul(&z.transpose()?)
    });
}

#[test]
fn reductions() {
    let check = |name, function: fn(&[Tensor; 3]) -> _| check(name, ["x", "y", "n"], function);
    check("sum", |[x, ..]| x.sum([0, -1]));
    check("mean", |[x, ..]| x.mean(Keep(1)));
    check("variance", |[x, ..]| {
        x.variance([1, 2], 1)? + x.std([1, 2], 0)
    });
    check("norm", |[x, y, _]| x.norm(..)? + y.product(0));
    check("logsumexp", |[x, ..]| x.mul(40)?.logsumexp(2));
    check("extremes", |[x, ..]| x.max(1)? - x.min(1));
    check("arguments", |[.., n]| n.argmax(1)? * n.argmin(..));
    check("any_all", |[.., n]| {
        n.greater(2)?.any(0)? ^ n.greater(-4)?.all(0)
    });
    check("scans", |[x, ..]| {
        x.cumsum(1)?
            .add(x.cumprod(-1))?
            .add(x.cummax(0))?
            .add(x.cummin(2))
    });
    check("softmax", |[x, ..]| x.softmax(1)? + x.log_softmax(-1));
    check("layer_norm", |[x, y, _]| {
        x.layer_norm([-2, -1], 1e-3)?.mul(y)?.add(y)? + x.rms_norm(-1, 1e-3)
    });
    check("group_norm", |[x, ..]| x.group_norm(2, 1e-3));
    check("batch_norm", |[x, y, _]| {
        x.batch_norm(
            &y.select(0, 0)?.slice(0, ..4)?,
            &y.select(0, 1)?.slice(0, ..4)?.abs()?,
            1e-3,
        )
    });
}

#[test]
fn arrangements() {
    for (name, mode) in [
        ("pad_constant", PadMode::Constant(0.into())),
        ("pad_edge", PadMode::Edge),
        ("pad_reflect", PadMode::Reflect),
        ("pad_wrap", PadMode::Wrap),
    ] {
        check(name, ["y"], |[y]| y.pad(&[[1, 7], [8, 2]], mode));
    }
    let check = |name, function: fn(&[Tensor; 3]) -> _| check(name, ["x", "y", "n"], function);
    check("creation", |_| {
        Tensor::arange(-1, 2, 0.5, F32)?.mul(Tensor::linspace(1.0, 2.0, 6, F32))?
            + Tensor::eye(6, F32)
    });
    check("views", |[x, ..]| {
        x.permute([3, 0, 2, 1])?
            .reshape(shape![12, "_"])?
            .slice_by(0, -11..-1, 3)?
            .flip(1)?
            .move_axis(0, 1)
    });
    check("concat", |[x, y, _]| {
        Tensor::concat(
            [&x.select(0, 1)?.select(0, 2)?, &y.exp()?]
                .into_iter()
                .chain(y.split(0, [2, 3])?.iter().rev()),
            0,
        )
    });
    check("tile", |[_, y, _]| {
        y.tile(&[2, 1, 2])?.repeat(1, 2)?.roll(2, -3)
    });
    check("triangles", |[x, ..]| x.tril(1)? - x.triu(-2)?.mul(2));
    check("diagonals", |[x, y, _]| {
        x.diagonal(-1)?.diag_embed()? + y.trace()
    });
    check("take", |[x, _, n]| x.take(n, 2));
    check("gather", |[_, y, n]| y.gather(&n.abs()?, 1));
    check("scatter", |[_, y, n]| {
        y.scatter(&n.sort(0, false)?.1.slice(0, ..2)?, y.slice(0, 3..), 0)?
            .scatter_reduce(Reduction::Sum, &n.abs()?, y, 1)
    });
    check("one_hot", |[.., n]| n.abs()?.one_hot(5, I64));
    check("sort", |[.., n]| {
        Tensor::stack(&<[_; 2]>::from(n.sort(0, true)?), 0)
    });
    check("top_k", |[x, ..]| {
        x.top_k(2, 1)
            .and_then(|(values, indices)| values * indices.cast(F32))
    });
}

#[test]
fn sizes_that_depend_on_the_data() -> Result<()> {
    let rows = REFERENCES["nonzero"].shape()[0];
    check("nonzero", ["n"], |[n]| {
        n.nonzero_up_to(rows + 3)?.0.slice(0, ..-3)
    });
    let n = Tensor::constant(REFERENCES["n"].clone()).to(&Device::portable())?;
    assert_eq!(n.nonzero()?.to_array()?, REFERENCES["nonzero"]);
    assert_eq!(n.nonzero_up_to(2)?.1.item::<i64>()?, rows as i64);
    assert_eq!(n.mul(0)?.nonzero()?.fixed_shape()?, [0, 2]);
    let unique = n.unique()?;
    assert_eq!(
        Tensor::concat(
            &[unique.values, unique.counts, unique.inverse.flatten()?],
            0
        )?
        .to_array()?,
        REFERENCES["unique"]
    );
    assert_eq!(n.slice(0, ..0)?.unique()?.values.fixed_shape()?, [0]);
    Ok(())
}

#[test]
fn layers() {
    for (name, interpolation) in [
        ("nearest", Interpolation::Nearest),
        ("linear", Interpolation::Linear),
        ("linear_corners", Interpolation::LinearCorners),
    ] {
        check(name, ["x"], |[x]| x.resize([8, 4], interpolation));
    }
    for (name, is_interleaved) in [("rope_halves", false), ("rope_interleaved", true)] {
        let angles = Tensor::iota(5).unwrap().rope_angles(6, 100.0).unwrap();
        check(name, ["x"], |[x]| {
            x.rope(&angles.cos()?, &angles.sin()?, is_interleaved)
        });
    }
    let check = |name, function: fn(&[Tensor; 3]) -> _| check(name, ["x", "y", "w"], function);
    check("matmul", |[x, y, _]| {
        x.matmul(&y.transpose()?)?.matmul(&y.select(1, 0)?)
    });
    check("conv_1d", |[x, _, w]| {
        x.select(0, 0)?.slice(1, ..4)?.conv(
            &w.select(2, 0)?,
            ConvOptions {
                stride: &[2],
                padding: &[[2; 2]],
                ..Default::default()
            },
        )
    });
    check("conv_2d", |[x, _, w]| {
        x.conv(
            w,
            ConvOptions {
                stride: &[2, 1],
                padding: &[[1; 2], [2; 2]],
                dilation: &[1, 2],
            },
        )
    });
    check("conv_3d", |[x, _, w]| {
        x.unsqueeze(1)?.conv(
            &w.unsqueeze(1)?,
            ConvOptions {
                padding: &[[1; 2]],
                ..Default::default()
            },
        )
    });
    check("conv_transpose", |[x, _, w]| {
        x.conv_transpose(
            w,
            2,
            ConvOptions {
                stride: &[2, 3],
                padding: &[[1; 2], [4; 2]],
                dilation: &[2, 1],
            },
            &[1, 2],
        )
    });
    check("max_pool", |[x, ..]| {
        x.max_pool(
            &[3],
            ConvOptions {
                stride: &[2],
                padding: &[[1; 2]],
                ..Default::default()
            },
        )
    });
    check("avg_pool", |[x, ..]| {
        x.avg_pool(
            &[2, 3],
            ConvOptions {
                padding: &[[1; 2]],
                ..Default::default()
            },
        )
    });
    check("grouped_attention", |[x, ..]| {
        x.attention(
            &x.slice(1, ..2)?,
            &x.slice(1, 2..)?,
            AttentionOptions {
                is_causal: true,
                ..Default::default()
            },
        )
    });
    check("masked_attention", |[x, y, _]| {
        let (terms, attend) = (y.slice(1, ..5)?, |mask: &Tensor, scale| {
            x.attention(
                y,
                y,
                AttentionOptions {
                    mask: Some(mask),
                    scale,
                    is_causal: false,
                },
            )
        });
        attend(&terms.less(1)?, None)? + attend(&terms, Some(1.0))
    });
}

#[test]
fn narrow_floats_round_as_in_pytorch() {
    let arrays =
        safetensors::load(cases::root().join("tests/references/narrow_floats.safetensors"))
            .unwrap();
    let exact = |array: &Array| {
        Vec::from_iter(
            array
                .scalars()
                .map(|element| (!element.real().is_nan()).then_some(element)),
        )
    };
    for device in devices::all() {
        for dtype in DType::ALL
            .into_iter()
            .filter(|dtype| dtype.is_narrow_float())
        {
            let [before, narrow, after] =
                [" before", "", " after"].map(|stage| &arrays[&format!("{dtype}{stage}")]);
            for (source, target) in [(before, dtype), (narrow, F32)] {
                let cast = Tensor::constant(source.clone())
                    .to(&device)
                    .unwrap()
                    .cast(target)
                    .unwrap()
                    .to_array()
                    .unwrap();
                let wrong = exact(&cast)
                    .into_iter()
                    .zip(exact(after))
                    .zip(before.scalars())
                    .find(|((got, expected), _)| got != expected);
                assert_eq!(wrong, None, "{dtype} to {target} on {device}");
            }
        }
    }
}

#[test]
fn random_numbers_depend_on_the_seed_alone_and_have_their_distributions() -> Result<()> {
    let draw = |seed, device: &Device| {
        Random::new(seed, device)?
            .uniform(F32, [100_000])?
            .to_array()
    };
    let cpu = Device::cpu().unwrap();
    assert!(
        devices::all()
            .iter()
            .all(|device| draw(1, device).unwrap() == draw(1, &cpu).unwrap())
    );
    assert_ne!(draw(1, &cpu)?, draw(2, &cpu)?);

    let (mut random, size) = (Random::new(0, &cpu)?, [400, 500]);
    let draws = [
        (random.uniform(F32, size)?, 0.5, 1.0 / 12.0),
        (random.normal(F32, size)?, 0.0, 1.0),
        (random.integers(-2..4, size)?, 0.5, 35.0 / 12.0),
        (random.bernoulli(0.25, size)?, 0.25, 0.1875),
        (
            random.normal(F32, size)?.mul(random.normal(F32, size))?,
            0.0,
            1.0,
        ),
    ];
    for (draw, mean, variance) in draws {
        let draw = draw.cast(DType::F64)?;
        assert!((draw.mean(..)?.item::<f64>()? - mean).abs() < 0.01 * f64::sqrt(variance));
        assert!((draw.variance(.., 0)?.item::<f64>()? / variance - 1.0).abs() < 0.03);
    }
    let shuffled = random.permutation(50)?;
    assert!(!shuffled.to_vec::<i64>()?.is_sorted());
    assert_eq!(
        shuffled.sort(0, false)?.0.to_vec::<i64>()?,
        Vec::from_iter(0..50)
    );
    Ok(())
}

#[test]
fn tensors_print_as_aligned_rows() -> Result<()> {
    let device = Device::portable();
    let matrix = device.tensor(&[1.5f32, -20.25, f32::NAN, 0.0], &[2, 2])?;
    assert_eq!(
        format!("{matrix:.2}"),
        "[[  1.50, -20.25],\n [   NaN,   0.00]] f32[2, 2]"
    );
    assert_eq!(
        Tensor::iota(2000)?.to(&device)?.to_string(),
        "[   0,    1,    2, ..., 1997, 1998, 1999] i64[2000]"
    );
    assert_eq!(matrix.is_nan()?.any(..)?.to_string(), "true bool[]");
    Ok(())
}
