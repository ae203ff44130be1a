"""Writes ONNX's own node tests as cases.

It takes those that use only the default domain, and tensors of the types that .npy files hold.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx_cases import Case, main

PLAIN_TYPES = {
    onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name))
    for name in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()
}


def is_plain(graph: Any) -> bool:
    ports = [*graph.input, *graph.output]
    return all(port.type.tensor_type.elem_type in PLAIN_TYPES for port in ports) and all(
        node.domain in ("", "ai.onnx") for node in graph.node
    )


def cases() -> Iterator[Case]:
    # The tests overflow and divide by zero on purpose.
    warnings.simplefilter("ignore")
    tests: Any = collect_testcases()
    for test in tests:
        if is_plain(test.model.graph):
            inputs, outputs = test.data_sets[0]
            name = test.name.removeprefix("test_")
            yield Case(name, test.model, inputs, outputs, test.atol, test.rtol)


if __name__ == "__main__":
    main(__doc__, cases)
