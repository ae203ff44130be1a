"""Downloads real pretrained models, exports them to ONNX, and records ONNX Runtime's results.

    python scripts/export_models.py FOLDER [NAME...]

Each model becomes a case: model.onnx, input_K.npy, output_K.npy and case.json.
"""

import argparse
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

Inputs = dict[str, NDArray[Any]]
RANDOM = np.random.default_rng(0)


class FirstOutput(torch.nn.Module):
    """A transformers model as a function from some named tensors to one."""

    def __init__(self, model: torch.nn.Module, names: list[str], **settings: bool) -> None:
        super().__init__()
        self.model, self.names, self.settings = model, names, settings

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.settings)[0]


def export(model: torch.nn.Module, inputs: Inputs, path: Path) -> Inputs:
    arguments = tuple(torch.from_numpy(array) for array in inputs.values())
    torch.onnx.export(model.eval(), arguments, path, input_names=list(inputs), external_data=False)
    return inputs


def normal(*shape: int) -> NDArray[np.float32]:
    return RANDOM.standard_normal(shape, dtype=np.float32)


def tokens(length: int) -> Inputs:
    ids = RANDOM.integers(1000, 30000, (1, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def minilm(path: Path) -> Inputs:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    return tokens(128) | {"token_type_ids": np.zeros((1, 128), np.int64)}


def resnet18(path: Path) -> Inputs:
    model = timm.create_model("resnet18.a1_in1k", pretrained=True)
    return export(model, {"image": normal(1, 3, 224, 224)}, path)


def vit(path: Path) -> Inputs:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    inputs: Inputs = {"pixel_values": normal(1, 3, 224, 224)}
    return export(FirstOutput(model, list(inputs)), inputs, path)


def distilgpt2(path: Path) -> Inputs:
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    inputs = tokens(64)
    return export(FirstOutput(model, list(inputs), use_cache=False), inputs, path)


def whisper_encoder(path: Path) -> Inputs:
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    inputs: Inputs = {"input_features": normal(1, 80, 3000)}
    return export(FirstOutput(model, list(inputs)), inputs, path)


def mlp(path: Path) -> Inputs:
    linear, relu = torch.nn.Linear, torch.nn.ReLU()
    model = torch.nn.Sequential(linear(32, 64), relu, linear(64, 64), relu, linear(64, 8))
    return export(model, {"x": normal(1, 32)}, path)


def elementwise(path: Path) -> Inputs:
    class Chain(torch.nn.Module):
        def forward(self, a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> torch.Tensor:
            return torch.nn.functional.gelu(a * b + c) * a

    return export(Chain(), {name: normal(1 << 22) for name in "abc"}, path)


MODELS: list[Callable[[Path], Inputs]] = [
    minilm,
    resnet18,
    mlp,
    elementwise,
    vit,
    distilgpt2,
    whisper_encoder,
]


def write_case(folder: Path, make: Callable[[Path], Inputs]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    inputs = make(folder / "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    outputs = session.run(None, inputs)
    for index, port in enumerate(session.get_inputs()):
        np.save(folder / f"input_{index}.npy", inputs[port.name])
    for index, output in enumerate(outputs):
        np.save(folder / f"output_{index}.npy", output)
    # Rounding errors follow the largest values, and not each element.
    peak = max(float(np.abs(output).max()) for output in outputs)
    origin = f"onnxruntime {onnxruntime.__version__}"
    case = {"expected_from": origin, "atol": 5e-5 * peak, "rtol": 1e-4}
    (folder / "case.json").write_text(json.dumps(case, indent=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    for make in MODELS:
        if make.__name__ in arguments.names or not arguments.names:
            write_case(arguments.folder / make.__name__, make)


if __name__ == "__main__":
    main()
