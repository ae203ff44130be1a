"""Times tensorplan beside LiteRT with XNNPACK, on the same models and inputs.

    python scripts/bench_litert.py CASE_FOLDER...

Each folder has a model.tflite and its input_K.npy; others are passed over. The two
runtimes take turns, and each keeps its best median. LiteRT is called from Python, so
the time of calling a model that does nothing is taken off its figures.
"""

import argparse
import json
import multiprocessing
import statistics
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from tflite_builder import ModelBuilder

COMMAND = Path(__file__).parent.parent / "target" / "release" / "tensorplan"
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


def input_files(case: Path) -> list[Path]:
    return [case / f"input_{index}.npy" for index in range(len(list(case.glob("input_*.npy"))))]


def time_litert_here(case: Path, threads: int) -> float:
    interpreter = Interpreter(model_path=str(case / "model.tflite"), num_threads=threads)
    ports = [port["index"] for port in interpreter.get_input_details()]
    inputs = dict(zip(ports, map(np.load, input_files(case)), strict=True))
    for port, array in inputs.items():
        interpreter.resize_tensor_input(port, array.shape)
    interpreter.allocate_tensors()
    for port, array in inputs.items():
        interpreter.set_tensor(port, array)
    return median_invoke(interpreter)


def time_litert(case: Path, threads: int) -> float:
    """In a process of its own, since LiteRT aborts on some models."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(time_litert_here, case, threads).result()


def time_tensorplan(command: Path, case: Path, threads: int) -> float:
    inputs = [f"--input={path}" for path in input_files(case)]
    line = [str(command), "bench", str(case / "model.tflite"), *inputs, f"--threads={threads}"]
    result = subprocess.run([*line, "--json"], capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(f"tensorplan: {result.stderr}")
    return float(json.loads(result.stdout)["median_seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--command", type=Path, default=COMMAND)
    arguments = parser.parse_args()
    cases = [case for case in arguments.cases if (case / "model.tflite").exists()]
    overhead = min(call_overhead() for _ in range(arguments.rounds))
    print(f"Python's call overhead, taken off LiteRT: {overhead * 1e6:.2f} µs\n")
    print("| Model | Threads | LiteRT, µs | tensorplan, µs | Ratio |\n|---|---|---|---|---|")
    for threads in arguments.threads:
        ratios = []
        for case in cases:
            try:
                rounds = [
                    (time_litert(case, threads), time_tensorplan(arguments.command, case, threads))
                    for _ in range(arguments.rounds)
                ]
            except (RuntimeError, ValueError) as error:
                print(f"| {case.name} | {threads} | | | not run: {str(error).splitlines()[0]} |")
                continue
            peer, ours = (1e6 * min(times) for times in zip(*rounds, strict=True))
            peer -= 1e6 * overhead
            if peer < 1e6 * overhead:
                print(f"| {case.name} | {threads} | too short to time | {ours:.2f} | |")
                continue
            ratios.append(peer / ours)
            print(f"| {case.name} | {threads} | {peer:.2f} | {ours:.2f} | {peer / ours:.2f} |")
        if ratios:
            mean = statistics.geometric_mean(ratios)
            print(f"| geometric mean of {len(ratios)} | {threads} | | | **{mean:.2f}** |")


if __name__ == "__main__":
    main()
