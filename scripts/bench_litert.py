"""Times tensorplan beside LiteRT with XNNPACK, on the same models and inputs.

    python scripts/bench_litert.py CASE_FOLDER...

Each folder has a model.tflite and its input_K.npy. The two runtimes take turns, and
each keeps its best median. LiteRT is called from Python, so the time of calling a
model that does nothing is taken off its figures.
"""

import argparse
import json
import math
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from tflite_builder import ModelBuilder

COMMAND = Path(__file__).parent.parent / "target" / "release" / "tensorplan"
ROUNDS = 3
SECONDS = 0.5


def median_invoke(interpreter: Interpreter) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + SECONDS
    while (start := time.perf_counter()) < deadline:
        interpreter.invoke()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def call_overhead() -> float:
    builder = ModelBuilder()
    builder.outputs.append(builder.add_input((1,), 1.0, 0))
    interpreter = Interpreter(model_content=builder.finish())
    interpreter.allocate_tensors()
    return median_invoke(interpreter)


def time_litert(case: Path, threads: int) -> float:
    interpreter = Interpreter(model_path=str(case / "model.tflite"), num_threads=threads)
    interpreter.allocate_tensors()
    for index, port in enumerate(interpreter.get_input_details()):
        interpreter.set_tensor(port["index"], np.load(case / f"input_{index}.npy"))
    return median_invoke(interpreter)


def time_tensorplan(case: Path, threads: int) -> float:
    inputs = [f"--input={path}" for path in sorted(case.glob("input_*.npy"))]
    command = [str(COMMAND), "bench", str(case / "model.tflite"), *inputs, "--json"]
    output = subprocess.check_output([*command, f"--threads={threads}"])
    return float(json.loads(output)["median_seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    arguments = parser.parse_args()
    overhead = call_overhead()
    print(f"Python's call overhead, taken off LiteRT: {overhead * 1e6:.2f} µs\n")
    print("| Model | Threads | LiteRT, µs | tensorplan, µs | Ratio |\n|---|---|---|---|---|")
    for threads in arguments.threads:
        ratios = []
        for case in arguments.cases:
            rounds = [
                (time_litert(case, threads) - overhead, time_tensorplan(case, threads))
                for _ in range(ROUNDS)
            ]
            peer, ours = (1e6 * min(times) for times in zip(*rounds, strict=True))
            ratios.append(peer / ours)
            print(f"| {case.name} | {threads} | {peer:.1f} | {ours:.1f} | {peer / ours:.2f} |")
        mean = math.prod(ratios) ** (1 / len(ratios))
        print(f"| geometric mean | {threads} | | | **{mean:.2f}** |")


if __name__ == "__main__":
    main()
