"""Writes ONNX models as cases: a model, its inputs and outputs, and a tolerance."""

import argparse
import json
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx


@dataclass
class Case:
    name: str
    model: Any
    inputs: list[Any]
    outputs: list[Any]
    atol: float
    rtol: float

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        onnx.save(self.model, folder / "model.onnx")
        for stem, arrays in (("input", self.inputs), ("output", self.outputs)):
            for index, array in enumerate(arrays):
                if isinstance(array, onnx.TensorProto):
                    array = onnx.numpy_helper.to_array(array)
                np.save(folder / f"{stem}_{index}.npy", array)
        (folder / "case.json").write_text(json.dumps({"atol": self.atol, "rtol": self.rtol}))


def main(description: str | None, cases: Callable[[], Iterable[Case]]) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="a new folder, which is made whole or not at all")
    folder: Path = parser.parse_args().folder
    if folder.exists():
        parser.error(f"{folder} exists already")

    partial = folder.with_name(folder.name + ".partial")
    shutil.rmtree(partial, ignore_errors=True)
    for case in cases():
        case.write(partial / case.name)
    partial.rename(folder)
    print(f"wrote {len(list(folder.iterdir()))} cases to {folder}")
