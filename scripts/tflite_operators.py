"""Writes an archive of random models, for every operator and each kind of data.

    python scripts/tflite_operators.py tests/fixtures/operators.npz

Quantised results are TensorFlow Lite Micro's, exactly. Where it lacks an operator they
are LiteRT's, which rounds differently, to within one step.
"""

import argparse
import importlib
import re
import zlib
from pathlib import Path

import numpy as np
from tflite_draw import GENERATORS, HYBRID, Draw
from tflite_oracles import Archive, Oracle, run_litert, run_micro


def oracles(draw: Draw) -> list[tuple[Oracle, float]]:
    if draw.oracle:
        return [(draw.oracle, 1 if draw.is_quantized else 2e-5)]
    if draw.is_quantized:
        return [(run_micro, 0), (run_litert, 1)]
    # For int8 weights LiteRT also quantises the activations, where we widen the weights.
    tolerance = 0.1 if draw.kind == HYBRID else 2e-5
    return [(run_litert, tolerance), (run_micro, tolerance)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--count", type=int, default=1, help="models of each operator and kind")
    parser.add_argument("--size", type=int, default=4, help="the usual longest axis")
    parser.add_argument("--only", default="", help="a pattern for names such as ADD.int8")
    arguments, archive = parser.parse_args(), Archive()
    for family in ("detection", "layers", "math", "movement"):
        importlib.import_module(f"tflite_cases_{family}")
    for operator, (generator, kinds) in sorted(GENERATORS.items()):
        for kind in kinds:
            if not re.search(arguments.only, stem := f"{operator}.{kind}"):
                continue
            done = 0
            # Both runtimes refuse some combinations of options.
            for seed in range(4 * arguments.count):
                random = np.random.default_rng([zlib.crc32(stem.encode()), seed])
                generator(draw := Draw(random, kind, arguments.size), operator)
                calls = [[source() for source in draw.sources] for _ in range(draw.calls)]
                done += archive.add(f"{stem}.{seed}", draw.finish(), calls, oracles(draw))
                if done == arguments.count:
                    break
            else:
                print(f"{stem}: the runtimes ran only {done} models")
    np.savez_compressed(arguments.archive, **archive.arrays)


if __name__ == "__main__":
    main()
