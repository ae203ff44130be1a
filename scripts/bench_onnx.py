"""Times tensorplan beside ONNX Runtime, tract and rten, on the same models and inputs.

    cargo build --release && cargo install rten-cli
    python scripts/bench_onnx.py CASE_FOLDER...

Each folder has a model.onnx and its input_K.npy. The runtimes take turns, and each keeps its best
median. ONNX Runtime and tract are called from Python, which the row of a model that does nothing
shows the cost of. tract has one thread, and rten draws its own inputs and counts in 10 µs.
"""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import tract
from numpy.typing import NDArray

COMMAND = Path(__file__).parent.parent / "target" / "release" / "tensorplan"
SECONDS = 0.4


def median_call(call: Callable[[], object]) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + SECONDS
    while (start := time.perf_counter()) < deadline or len(times) < 3:
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def input_files(case: Path) -> list[Path]:
    return [case / f"input_{index}.npy" for index, _ in enumerate(case.glob("input_*.npy"))]


def named_inputs(case: Path) -> dict[str, NDArray[Any]]:
    graph = onnx.load(case / "model.onnx", load_external_data=False).graph
    return {
        port.name: np.load(file) for port, file in zip(graph.input, input_files(case), strict=False)
    }


def time_onnxruntime(case: Path, threads: int) -> float:
    options, inputs = onnxruntime.SessionOptions(), named_inputs(case)
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(case / "model.onnx", options)
    return median_call(lambda: session.run(None, inputs))


def time_tract(case: Path, _threads: int) -> float:
    model, inputs = tract.onnx().load(case / "model.onnx"), list(map(np.load, input_files(case)))
    for index, array in enumerate(inputs):
        dtype = "bool" if array.dtype == bool else f"{array.dtype.kind}{8 * array.itemsize}"
        model.set_input_fact(index, ",".join([*map(str, array.shape), dtype]))
    for index in range(model.output_count()):
        model.set_output_fact(index, None)
    runnable = model.into_model().into_runnable()
    return median_call(lambda: runnable.run(inputs))


def time_rten(case: Path, threads: int) -> float:
    graph = onnx.load(case / "model.onnx", load_external_data=False).graph
    command = ["rten", str(case / "model.onnx"), "-n", "9", "-t", str(threads)]
    for port, file in zip(graph.input, input_files(case), strict=False):
        for dim, size in zip(port.type.tensor_type.shape.dim, np.load(file).shape, strict=True):
            command += ["-s", f"{port.name}.{dim.dim_param}={size}"] if dim.dim_param else []
    output = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
    return statistics.median(map(float, re.findall(r"#\d+.*? ([\d.]+)ms", output))) / 1e3


def time_tensorplan(case: Path, threads: int) -> float:
    inputs = [f"--input={file}" for file in input_files(case)]
    command = [str(COMMAND), "bench", str(case / "model.onnx"), *inputs, "--json"]
    return float(
        json.loads(subprocess.check_output([*command, f"--threads={threads}"]))["median_seconds"]
    )


def write_empty_case(case: Path) -> Path:
    case.mkdir()
    header = '<ir_version: 8, opset_import: ["": 17]>'
    graph = "empty (float[1] x) => (float[1] y) { y = Identity(x) }"
    onnx.save(onnx.parser.parse_model(header + graph), case / "model.onnx")
    np.save(case / "input_0.npy", np.zeros(1, np.float32))
    return case


def time_once(runtime: Callable[[Path, int], float], case: Path, threads: int) -> str:
    try:
        return f"{1e6 * runtime(case, threads):,.1f}"
    except (tract.TractError, subprocess.CalledProcessError):
        return "fails"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--all-peers", action="store_true", help="also time tract and rten")
    arguments = parser.parse_args()
    print("| Model | Threads | tensorplan, µs | ONNX Runtime | Ratio | tract | rten |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for case in [write_empty_case(Path(folder) / "nothing"), *arguments.cases]:
            for threads in arguments.threads:
                rounds = [
                    (time_tensorplan(case, threads), time_onnxruntime(case, threads))
                    for _ in range(arguments.rounds)
                ]
                ours, peer = (1e6 * min(times) for times in zip(*rounds, strict=True))
                others = [
                    time_once(runtime, case, threads)
                    if arguments.all_peers and (threads == 1 or runtime is time_rten)
                    else ""
                    for runtime in (time_tract, time_rten)
                ]
                cells = [case.name, threads, f"{ours:,.1f}", f"{peer:,.1f}", f"{peer / ours:.2f}"]
                print("|", " | ".join(map(str, cells + others)), "|", flush=True)


if __name__ == "__main__":
    main()
