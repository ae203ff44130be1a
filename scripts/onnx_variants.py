"""Adds optimised and quantised forms of the cases that export_models.py wrote, beside them."""

import argparse
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime import quantization
from onnxruntime.transformers.optimizer import optimize_model

Inputs = dict[str, Any]
Change = Callable[[Path, Path, Inputs], None]


class Calibration:
    def __init__(self, inputs: Inputs) -> None:
        self.batches = [inputs]

    def get_next(self) -> Inputs | None:
        return self.batches.pop() if self.batches else None


def fuse(kind: str, heads: int, width: int) -> Change:
    def change(source: Path, target: Path, _: Inputs) -> None:
        optimize_model(str(source), kind, heads, width).save_model_to_file(str(target))

    return change


def dynamic(source: Path, target: Path, _: Inputs) -> None:
    # Seven-bit weights keep ONNX Runtime's sums from saturating on processors without VNNI.
    options = {"DefaultTensorType": 1}
    quantization.quantize_dynamic(source, target, reduce_range=True, extra_options=options)


def static(form: str) -> Change:
    def change(source: Path, target: Path, inputs: Inputs) -> None:
        quantization.quantize_static(
            source,
            target,
            Calibration(inputs),
            quantization.QuantFormat[form],
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )

    return change


VARIANTS: list[tuple[str, str, Change]] = [
    ("minilm", "fused", fuse("bert", 12, 384)),
    ("distilgpt2", "fused", fuse("gpt2", 12, 768)),
    ("vit", "fused", fuse("vit", 12, 768)),
    ("whisper_encoder", "fused", fuse("bart", 6, 384)),
    ("minilm", "dynamic", dynamic),
    ("minilm_fused", "dynamic", dynamic),
    ("resnet18", "dynamic", dynamic),
    ("distilgpt2", "dynamic", dynamic),
    ("resnet18", "qdq", static("QDQ")),
    ("vit", "qdq", static("QDQ")),
    ("resnet18", "qlinear", static("QOperator")),
]


def run(folder: Path, optimizes: bool) -> tuple[Inputs, list[Any]]:
    options = onnxruntime.SessionOptions()
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    ports = enumerate(session.get_inputs())
    inputs = {port.name: np.load(folder / f"input_{index}.npy") for index, port in ports}
    return inputs, session.run(None, inputs)


def write(source: Path, target: Path, change: Change, is_exact: bool) -> None:
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("model.*"), dirs_exist_ok=True)
    inputs, originals = run(source, True)
    change(source / "model.onnx", target / "model.onnx", inputs)
    _, outputs = run(target, False)
    for index, output in enumerate(outputs):
        np.save(target / f"output_{index}.npy", output)
    if not is_exact:
        # One activation that rounds the other way changes many after it, so two right runs of a
        # deep quantised model differ by some of what quantising it has cost.
        cost = max(np.abs(new - old).max() for new, old in zip(outputs, originals, strict=True))
        (target / "case.json").write_text(json.dumps({"atol": float(cost), "rtol": 0}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder: Path = parser.parse_args().folder
    for name, suffix, change in VARIANTS:
        write(folder / name, folder / f"{name}_{suffix}", change, suffix == "fused")


if __name__ == "__main__":
    main()
