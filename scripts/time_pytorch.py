"""PyTorch's side of `benchmarks/`: answers each `CASE DTYPE ROWS COLUMNS` with seconds."""

import sys
import time
import timeit
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

BATCH_SECONDS = 0.01
BATCHES = 9
PAUSE_SECONDS = 0.03

CASES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "add": torch.add,
    "arithmetic": lambda x, y: ((x * y + x) * 0.5 - y).relu(),
    "gate": lambda x, y: x.sigmoid() * y.tanh() + x,
    "softmax": lambda x, _: x.softmax(-1),
    "layer_norm": lambda x, _: functional.layer_norm(x, x.shape[1:]),
    "rms_norm": lambda x, _: functional.rms_norm(x, x.shape[1:], eps=1e-5),
    "row_distances": lambda x, y: (x - y).square().sum(-1),
    "column_products": lambda x, y: (x * y).abs().sum(0),
}


def best_time(call: Callable[[], Tensor]) -> float:
    time.sleep(PAUSE_SECONDS)
    timer, calls = timeit.Timer(call), 1
    while timer.timeit(calls) < BATCH_SECONDS:
        calls *= 2
    return min(timer.repeat(BATCHES, calls)) / calls


def main() -> None:
    torch.set_num_threads(int(sys.argv[1]))
    for request in sys.stdin:
        case, dtype_name, rows, columns = request.split()
        dtype = {"f32": torch.float32, "f64": torch.float64}[dtype_name]
        x, y, out = (torch.randn(int(rows), int(columns), dtype=dtype) for _ in range(3))
        function = partial(torch.mm, out=out) if case == "product" else CASES[case]
        print(best_time(partial(function, x, y)), flush=True)


if __name__ == "__main__":
    with torch.inference_mode():
        main()
