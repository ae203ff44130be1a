"""What the format's own runtimes give for a model, and archives of such cases.

An archive is an `.npz` with `NAME/model`, `NAME/tolerance` (absolute and relative), and
`NAME/CALL/input_K` and `NAME/CALL/output_K` for each call from the initial state.
"""

import multiprocessing
import os
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import numpy as np
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray
from tflite_micro.python.tflite_micro import runtime

T = TypeVar("T")
Calls = Sequence[Sequence[NDArray[Any]]]
Oracle = Callable[[bytes, Calls], Calls]


def run_micro(model: bytes, calls: Calls) -> Calls:
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=1 << 26)
    count, results = schema.Model.GetRootAs(model).Subgraphs(0).OutputsLength(), []
    for inputs in calls:
        for index, data in enumerate(inputs):
            interpreter.set_input(data, index)
        interpreter.invoke()
        results.append([interpreter.get_output(index).copy() for index in range(count)])
    return results


def run_optimized(model: bytes, calls: Calls) -> Calls:
    return run_litert(model, calls, "BUILTIN_WITHOUT_DEFAULT_DELEGATES")


def run_litert(model: bytes, calls: Calls, kernels: str = "BUILTIN_REF") -> Calls:
    resolver, results = litert.OpResolverType[kernels], list[Any]()
    interpreter = litert.Interpreter(model_content=model, experimental_op_resolver_type=resolver)
    for inputs in calls:
        ports = list(zip(interpreter.get_input_details(), inputs, strict=True))
        for port, data in ports:
            interpreter.resize_tensor_input(port["index"], data.shape)
        if not results or any(tuple(port["shape"]) != data.shape for port, data in ports):
            interpreter.allocate_tensors()
        for port, data in ports:
            interpreter.set_tensor(port["index"], data)
        interpreter.invoke()
        outputs = interpreter.get_output_details()
        results.append([interpreter.get_tensor(port["index"]) for port in outputs])
    return results


def attempt(function: Callable[..., T], *arguments: Any) -> T | None:
    """In a process of its own, since the tools abort on much that they do not support."""

    def work(sender: Connection) -> None:
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        sender.send(function(*arguments))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=work, args=[sender])
    process.start()
    sender.close()
    try:
        results: T = receiver.recv()
    except EOFError:
        return None
    finally:
        process.join()
    return results


def fit(outputs: Sequence[NDArray[Any]], model: bytes) -> bool:
    """Whether they have the declared shapes, which LiteRT gets wrong for some slices."""
    main = schema.ModelT.InitFromPackedBuf(model, 0).subgraphs[0]
    tensors = [main.tensors[index] for index in main.outputs]
    return all(
        tensor.shapeSignature is not None or tuple(tensor.shape) == output.shape
        for tensor, output in zip(tensors, outputs, strict=True)
    )


class Archive:
    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}

    def add(
        self, name: str, model: bytes, calls: Calls, oracles: Sequence[tuple[Oracle, float]]
    ) -> bool:
        """Takes the first oracle that runs the model. Each comes with an absolute tolerance."""
        for oracle, tolerance in oracles:
            if (results := attempt(oracle, model, calls)) is None or not fit(results[0], model):
                continue
            name += "." + oracle.__name__.removeprefix("run_")
            self.arrays[f"{name}/model"] = np.frombuffer(model, np.uint8)
            self.arrays[f"{name}/tolerance"] = np.array([tolerance, min(tolerance, 1e-4)], float)
            for role, lists in [("input", calls), ("output", results)]:
                for call, arrays in enumerate(lists):
                    for index, array in enumerate(arrays):
                        self.arrays[f"{name}/{call}/{role}_{index}"] = array
            return True
        return False
