"""Writes what PyTorch and NumPy give for the tensor operations, for the tests to compare with.

python scripts/tensor_references.py tests/references
"""

import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional as f


def inputs() -> dict[str, Tensor]:
    torch.manual_seed(0)
    return {
        "x": torch.randn(2, 4, 5, 6),
        "y": torch.randn(5, 6),
        "w": torch.randn(4, 2, 3, 3),
        "n": torch.randint(-4, 5, (5, 6)),
    }


def elementwise(x: Tensor, y: Tensor, n: Tensor) -> dict[str, Tensor]:
    z = torch.complex(x[0, 0], y)
    odd = n * 2 + 1
    return {
        "operators": 1.5 - (x * y + 2) / -y,
        "comparisons": (x > y) ^ (x >= 0.5) & ~(y < 0) | (n == 1),
        "bits": ((n << 3) >> 1) & 22 | ~n,
        "modulo": 7 % odd,
        "floor_div": 7 // odd,
        "float_modulo": x[0] % y,
        "where": torch.where(n > 0, x, y).masked_fill(n == -1, 9).clamp(-1, 5),
        "finite": (y.log() / n).isfinite().long() + 2 * (y.log() / n).isinf(),
        "logarithms": y.abs().log2() + y.abs().log10() + y.abs().rsqrt(),
        "activations": torch.stack(
            [
                *(f.leaky_relu(y, 0.1), f.elu(y, 0.5), f.softplus(y), f.hardswish(3 * y)),
                *(f.gelu(y), f.gelu(y, approximate="tanh"), f.silu(y), y.erf()),
            ]
        ),
        "complex": (z.sqrt() * z.conj() / z.exp() + z.log().sin()) @ z.T,
    }


def reductions(x: Tensor, y: Tensor, n: Tensor) -> dict[str, Tensor]:
    return {
        "sum": x.sum((0, -1)),
        "mean": x.mean(1, keepdim=True),
        "variance": x.var((1, 2)) + x.std((1, 2), correction=0),
        "norm": x.norm() + y.prod(0),
        "logsumexp": (40 * x).logsumexp(2),
        "extremes": x.amax(1) - x.amin(1),
        "arguments": n.argmax(1) * n.argmin(),
        "any_all": (n > 2).any(0) ^ (n > -4).all(0),
        "scans": x.cumsum(1) + x.cumprod(-1) + x.cummax(0)[0] + x.cummin(2)[0],
        "softmax": x.softmax(1) + x.log_softmax(-1),
        "layer_norm": f.layer_norm(x, (5, 6), y, y, 1e-3) + f.rms_norm(x, (6,), eps=1e-3),
        "group_norm": f.group_norm(x, 2, eps=1e-3),
        "batch_norm": f.batch_norm(x, y[0, :4], y[1, :4].abs(), eps=1e-3),
    }


def arrangements(x: Tensor, y: Tensor, n: Tensor) -> dict[str, Tensor]:
    values, inverse, counts = n.unique(return_inverse=True, return_counts=True)
    padded = {
        f"pad_{mode}": torch.from_numpy(np.pad(y.numpy(), [(1, 7), (8, 2)], mode))
        for mode in ("constant", "edge", "reflect", "wrap")
    }
    return padded | {
        "creation": torch.arange(-1, 2, 0.5) * torch.linspace(1, 2, 6) + torch.eye(6),
        "views": x.permute(3, 0, 2, 1).reshape(12, -1)[1:-1:3].flip(1).movedim(0, 1),
        "concat": torch.cat([x[1, 2], y.exp(), *y.split([2, 3])[::-1]]),
        "tile": y.tile(2, 1, 2).repeat_interleave(2, 1).roll(-3, 2),
        "triangles": x.tril(1) - 2 * x.triu(-2),
        "diagonals": x.diagonal(-1, -2, -1).diag_embed() + y.trace(),
        "take": x[:, :, n],
        "gather": y.gather(1, n.abs()),
        "scatter": y.scatter(0, n.argsort(dim=0, stable=True)[:2], y[3:]).scatter_add(
            1, n.abs(), y
        ),
        "one_hot": f.one_hot(n.abs(), 5),
        "sort": torch.stack(n.sort(dim=0, descending=True, stable=True)),
        "top_k": x.topk(2, 1)[0] * x.topk(2, 1)[1],
        "nonzero": n.nonzero(),
        "unique": torch.cat([values, counts, inverse.flatten()]),
    }


def layers(x: Tensor, y: Tensor, w: Tensor) -> dict[str, Tensor]:
    angles = torch.arange(5)[:, None] * 100.0 ** (-torch.arange(3) / 3)
    turns = torch.polar(torch.ones(1), angles)
    halves = torch.complex(x[..., :3], x[..., 3:]) * turns
    neighbours = torch.view_as_complex(x.reshape(2, 4, 5, 3, 2)) * turns
    attend, size = f.scaled_dot_product_attention, (8, 4)
    return {
        "matmul": x @ y.T @ y[:, 0],
        "conv_1d": f.conv1d(x[0, :, :4], w[:, :, 0], stride=2, padding=2, groups=2),
        "conv_2d": f.conv2d(x, w, stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=2),
        "conv_3d": f.conv3d(x[:, None], w[:, None], padding=1),
        "conv_transpose": f.conv_transpose2d(x, w, None, (2, 3), (1, 4), (1, 2), 2, (2, 1)),
        "max_pool": f.max_pool2d(x, 3, 2, 1),
        "avg_pool": f.avg_pool2d(x, (2, 3), padding=1, count_include_pad=False),
        "nearest": f.interpolate(x, size),
        "linear": f.interpolate(x, size, mode="bilinear"),
        "linear_corners": f.interpolate(x, size, mode="bilinear", align_corners=True),
        "grouped_attention": attend(x, x[:, :2], x[:, 2:], is_causal=True, enable_gqa=True),
        "masked_attention": attend(x, y, y, y[:, :5] < 1) + attend(x, y, y, y[:, :5], scale=1),
        "rope_halves": torch.cat([halves.real, halves.imag], -1),
        "rope_interleaved": torch.view_as_real(neighbours).flatten(-2),
    }


def narrow_floats() -> dict[str, Tensor]:
    """Every 8-bit float, and the values on and around each midpoint between two."""
    dtypes = {
        "f8e4m3": torch.float8_e4m3fn,
        "f8e5m2": torch.float8_e5m2,
        "f16": torch.float16,
        "bf16": torch.bfloat16,
    }
    tensors: dict[str, Tensor] = {}
    for name, dtype in dtypes.items():
        bits = (
            torch.arange(256).byte() if dtype.itemsize == 1 else torch.arange(0, 65536, 257).short()
        )
        low, high = bits.view(dtype).float(), (bits + 1).view(dtype).float()
        middle = torch.where(high.isfinite(), low / 2 + high / 2, low)
        values = torch.stack(
            [
                low,
                middle,
                middle.nextafter(low),
                torch.where(middle == low, low, middle.nextafter(high)),
            ]
        )
        tensors |= {
            f"{name} before": values,
            name: values.to(dtype),
            f"{name} after": values.to(dtype).float(),
        }
    return tensors


def main() -> None:
    folder, given = Path(sys.argv[1]), inputs()
    x, y, w, n = given.values()
    results = (
        given | elementwise(x, y, n) | reductions(x, y, n) | arrangements(x, y, n) | layers(x, y, w)
    )
    arrays = {name: result.numpy() for name, result in results.items()}
    np.savez_compressed(folder / "operations.npz", allow_pickle=False, **arrays)
    save_file(narrow_floats(), folder / "narrow_floats.safetensors")


if __name__ == "__main__":
    main()
