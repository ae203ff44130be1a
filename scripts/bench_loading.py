"""Times loading a model and making it ready to run, beside ONNX Runtime. It needs Linux.

    cargo build --release && python scripts/bench_loading.py CASE_FOLDER...

Each try is a new process, which also runs the model, with the file in the page cache. Memory is the
process's peak, less that of the same program with no model.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

from bench_onnx import COMMAND, input_files

TRIES = 7
PEER = """
import json, sys, time, numpy, onnxruntime
start = time.perf_counter()
if sys.argv[1:]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(sys.argv[1], options)
    print(json.dumps({"prepare_seconds": time.perf_counter() - start}))
    names = [port.name for port in session.get_inputs()]
    session.run(None, dict(zip(names, map(numpy.load, sys.argv[2:]))))
"""


def try_once(command: list[str]) -> tuple[float, float]:
    # A child's peak starts from its parent's, so `time` stands between.
    timed = ["/usr/bin/time", "--format=%M", *command]
    result = subprocess.run(timed, capture_output=True, text=True, check=True)
    kibibytes = int(result.stderr.split()[-1])
    figures = json.loads(result.stdout) if result.stdout.startswith("{") else {}
    return 1e3 * figures.get("prepare_seconds", 0), kibibytes * 1024 / 1e6


def measure(command: list[str]) -> list[float]:
    """The median milliseconds and megabytes."""
    return list(
        map(statistics.median, zip(*(try_once(command) for _ in range(TRIES)), strict=True))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path)
    python = [sys.executable, "-c", PEER]
    (_, our_base), (_, peer_base) = measure([str(COMMAND), "--version"]), measure(python)
    print("| Model | tensorplan, ms | ONNX Runtime | tensorplan, MB | ONNX Runtime |")
    print("|---" * 5 + "|")
    for case in parser.parse_args().cases:
        model, inputs = str(case / "model.onnx"), list(map(str, input_files(case)))
        flags = ["--json", "--threads=1", *(f"--input={file}" for file in inputs)]
        ours, peer = (
            measure([str(COMMAND), "bench", model, *flags]),
            measure([*python, model, *inputs]),
        )
        figures = (ours[0], peer[0], ours[1] - our_base, peer[1] - peer_base)
        cells = [f"{figure:.0f}" for figure in figures]
        print("|", " | ".join([case.name, *cells]), "|")


if __name__ == "__main__":
    main()
