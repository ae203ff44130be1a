"""Times MiniLM as a service, beside ONNX Runtime, on the same random requests. It needs Linux.

    cargo build --release --example serve && python scripts/bench_service.py MODEL.onnx

A request is 1 to 8 texts of 4 to 128 tokens, padded and masked. Several clients share one loaded
model. Each runtime has a process to itself, whose resident memory is sampled as answers arrive.
"""

import argparse
import random
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SERVE = Path(__file__).parent.parent / "target" / "release" / "examples" / "serve"


def serve_with_onnxruntime(model: Path, clients: int, threads: int) -> None:
    """Does what examples/serve.rs does."""
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options)

    def answer(request: str) -> float:
        lengths = np.array(request.split(), np.int64)
        mask = (np.arange(lengths.max()) < lengths[:, None]).astype(np.int64)
        ids = mask * (1000 + np.arange(mask.size).reshape(mask.shape))
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * mask}
        start = time.perf_counter()
        session.run(None, inputs)
        return time.perf_counter() - start

    with ThreadPoolExecutor(clients) as pool:
        for seconds in pool.map(answer, sys.stdin.readlines()):
            print(seconds, flush=True)


def resident_megabytes(process: int) -> float:
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * 4096 / 1e6


def measure(name: str, command: list[str], requests: list[str]) -> None:
    latencies, memory, start = [], [], time.perf_counter()
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as server:
        assert server.stdin and server.stdout
        server.stdin.writelines(requests)
        server.stdin.close()
        for line in server.stdout:
            latencies.append(1e3 * float(line))
            memory.append(resident_megabytes(server.pid))
    assert len(latencies) == len(requests), f"{name} failed"
    percentiles = statistics.quantiles(latencies, n=100)
    quarter = len(requests) // 4
    peaks = ", ".join(f"{max(memory[part * quarter :][:quarter]):.0f}" for part in range(4))
    rate = len(requests) / (time.perf_counter() - start)
    print(f"| {name} | {percentiles[49]:.1f} | {percentiles[98]:.1f} | {rate:.1f} | {peaks} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--clients", type=int, default=4)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        return serve_with_onnxruntime(arguments.model, arguments.clients, arguments.threads)
    draw = random.Random(0).randint
    batches = ([draw(4, 128) for _ in range(draw(1, 8))] for _ in range(arguments.requests))
    requests = [" ".join(map(str, lengths)) + "\n" for lengths in batches]
    print("| Runtime | Median, ms | 99th percentile, ms | Requests a second | Peak MB by quarter |")
    print("|---|---|---|---|---|")
    measure("ONNX Runtime", [sys.executable, *sys.argv, "--serve"], requests)
    settings = [arguments.model, arguments.clients, arguments.threads]
    measure("tensorplan", [str(SERVE), *map(str, settings)], requests)


if __name__ == "__main__":
    main()
