"""Writes small TFLite models directly, with no converter to restrict them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray
from tflite_oracles import run_micro


class ModelBuilder:
    """One subgraph, and the others that it runs. Tensors are named by their index."""

    def __init__(self, main: "ModelBuilder | None" = None) -> None:
        self.inputs: list[int] = []
        self.outputs: list[int] = []
        self.tensors: list[Any] = []
        self.operators: list[Any] = []
        self.codes: list[str] = main.codes if main else []
        self.buffers: list[Any] = main.buffers if main else [schema.BufferT()]
        self.subgraphs: list[ModelBuilder] = main.subgraphs if main else []
        self.index = len(self.subgraphs)
        self.subgraphs.append(self)

    def shape(self, tensor: int) -> tuple[int, ...]:
        return tuple(self.tensors[tensor].shape)

    def scale(self, tensor: int) -> float:
        return float(self.tensors[tensor].quantization.scale[0])

    def zero_point(self, tensor: int) -> int:
        return int(self.tensors[tensor].quantization.zeroPoint[0])

    def add_tensor(
        self, shape: Sequence[int], scale: Any, zero_point: int, dtype: str = "int8"
    ) -> int:
        """`scale` is `None`, one number, or one for each channel."""
        tensor = schema.TensorT()
        tensor.name = f"t{len(self.tensors)}"
        tensor.shape = [int(size) for size in shape]
        tensor.type = getattr(schema.TensorType, dtype.upper())
        if scale is not None:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = np.atleast_1d(scale).astype(np.float32)
            tensor.quantization.zeroPoint = [zero_point] * len(tensor.quantization.scale)
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def add_input(self, shape: Sequence[int], scale: float, zero_point: int) -> int:
        self.inputs.append(self.add_tensor(shape, scale, zero_point))
        return self.inputs[-1]

    def add_constant(
        self, data: NDArray[Any], scale: Any = None, zero_point: int = 0, channel_axis: int = 0
    ) -> int:
        index = self.add_tensor(data.shape, scale, zero_point, data.dtype.name)
        if scale is not None:
            self.tensors[index].quantization.quantizedDimension = channel_axis
        self.tensors[index].buffer = len(self.buffers)
        self.buffers.append(schema.BufferT())
        self.buffers[-1].data = np.frombuffer(data.tobytes(), np.uint8)
        return index

    def add_operator(
        self,
        name: str,
        inputs: Sequence[int],
        outputs: int | Sequence[int],
        options: str = "",
        **fields: Any,
    ) -> int:
        """Gives the first output, if there is one."""
        if name not in self.codes:
            self.codes.append(name)
        operator = schema.OperatorT()
        operator.opcodeIndex = self.codes.index(name)
        operator.inputs = list(inputs)
        operator.outputs = [outputs] if isinstance(outputs, int) else list(outputs)
        if options.startswith("StableHLO"):
            operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, options)
            operator.builtinOptions2 = getattr(schema, f"{options}T")(**fields)
        elif options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = getattr(schema, f"{options}T")(**fields)
        self.operators.append(operator)
        return int([*operator.outputs, -1][0])

    def finish(self) -> bytes:
        subgraphs = [
            schema.SubGraphT(graph.tensors, graph.inputs, graph.outputs, graph.operators)
            for graph in self.subgraphs
        ]
        model = schema.ModelT(3, list(map(code_of, self.codes)), subgraphs, buffers=self.buffers)
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


def code_of(name: str) -> Any:
    """A name that the schema lacks is that of a custom operator."""
    code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
    custom = name if code == schema.BuiltinOperator.CUSTOM else None
    return schema.OperatorCodeT(min(code, 127), custom, builtinCode=code)


def write_case(folder: Path, model: bytes, inputs: Sequence[NDArray[Any]], what: str) -> None:
    """Saves a model with its inputs, and the outputs that TensorFlow Lite Micro gives."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.tflite").write_bytes(model)
    for role, arrays in [("input", inputs), ("output", run_micro(model, [inputs])[0])]:
        for index, array in enumerate(arrays):
            np.save(folder / f"{role}_{index}.npy", array)
    case = {"what": what, "expected_from": "TensorFlow Lite Micro", "atol": 0, "rtol": 0}
    (folder / "case.json").write_text(json.dumps(case, indent=1) + "\n")
