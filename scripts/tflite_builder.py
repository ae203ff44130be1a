"""Writes small int8 TFLite models directly, with no converter to restrict them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

TYPES = {"int8": schema.TensorType.INT8, "int16": schema.TensorType.INT16}
TYPES["int32"] = schema.TensorType.INT32


class ModelBuilder:
    """One subgraph. Tensors are named by their index."""

    def __init__(self) -> None:
        self.inputs: list[int] = []
        self.outputs: list[int] = []
        self.tensors: list[Any] = []
        self.operators: list[Any] = []
        self.codes: list[int] = []
        self.buffers: list[Any] = [schema.BufferT()]

    def shape(self, tensor: int) -> tuple[int, ...]:
        return tuple(self.tensors[tensor].shape)

    def scale(self, tensor: int) -> float:
        return float(self.tensors[tensor].quantization.scale[0])

    def zero_point(self, tensor: int) -> int:
        return int(self.tensors[tensor].quantization.zeroPoint[0])

    def add_tensor(
        self, shape: Sequence[int], scale: Any, zero_point: int, dtype: str = "int8"
    ) -> int:
        """`scale` is one number, or one for each channel."""
        tensor = schema.TensorT()
        tensor.name = f"t{len(self.tensors)}"
        tensor.shape = [int(size) for size in shape]
        tensor.type = TYPES[dtype]
        tensor.quantization = schema.QuantizationParametersT()
        tensor.quantization.scale = np.atleast_1d(scale).astype(np.float32)
        tensor.quantization.zeroPoint = [zero_point] * len(tensor.quantization.scale)
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def add_input(self, shape: Sequence[int], scale: float, zero_point: int) -> int:
        self.inputs.append(self.add_tensor(shape, scale, zero_point))
        return self.inputs[-1]

    def add_constant(
        self, data: NDArray[Any], scale: Any, zero_point: int = 0, channel_axis: int = 0
    ) -> int:
        index = self.add_tensor(data.shape, scale, zero_point, data.dtype.name)
        self.tensors[index].quantization.quantizedDimension = channel_axis
        self.tensors[index].buffer = len(self.buffers)
        self.buffers.append(schema.BufferT())
        self.buffers[-1].data = np.frombuffer(data.tobytes(), np.uint8)
        return index

    def add_operator(
        self, name: str, inputs: Sequence[int], output: int, options: str, **fields: Any
    ) -> int:
        code = getattr(schema.BuiltinOperator, name)
        if code not in self.codes:
            self.codes.append(code)
        operator = schema.OperatorT()
        operator.opcodeIndex = self.codes.index(code)
        operator.inputs, operator.outputs = list(inputs), [output]
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
        operator.builtinOptions = getattr(schema, f"{options}T")(**fields)
        self.operators.append(operator)
        return output

    def finish(self) -> bytes:
        subgraph = schema.SubGraphT(self.tensors, self.inputs, self.outputs, self.operators)
        codes = [
            schema.OperatorCodeT(deprecatedBuiltinCode=min(code, 127), builtinCode=code)
            for code in self.codes
        ]
        model = schema.ModelT(3, codes, [subgraph], buffers=self.buffers)
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


def write_case(folder: Path, model: bytes, inputs: Sequence[NDArray[Any]], what: str) -> None:
    """Saves a model with its inputs, and the outputs that TensorFlow Lite Micro gives."""
    from tflite_micro.python.tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(model, arena_size=1 << 26)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.tflite").write_bytes(model)
    for index, data in enumerate(inputs):
        interpreter.set_input(data, index)
        np.save(folder / f"input_{index}.npy", data)
    interpreter.invoke()
    for index in range(schema.Model.GetRootAs(model).Subgraphs(0).OutputsLength()):
        np.save(folder / f"output_{index}.npy", interpreter.get_output(index))
    case = {"what": what, "expected_from": "TensorFlow Lite Micro", "atol": 0, "rtol": 0}
    (folder / "case.json").write_text(json.dumps(case, indent=1) + "\n")
