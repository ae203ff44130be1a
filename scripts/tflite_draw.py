"""The random parts of a model with one kind of data."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from tflite_builder import ModelBuilder
from tflite_oracles import Oracle

T = TypeVar("T")
Shape = Sequence[int]

FLOAT, INT8, INT16, UINT8, INT32, BOOL = "float32", "int8", "int16", "uint8", "int32", "bool"
# Float activations and int8 weights.
HYBRID = "hybrid"
REAL = [FLOAT, INT8, INT16, UINT8]


class Draw(ModelBuilder):
    def __init__(self, random: np.random.Generator, kind: str, size: int) -> None:
        super().__init__()
        self.random, self.kind, self.size = random, kind, size
        self.dtype = FLOAT if kind == HYBRID else kind
        self.is_quantized = kind in (INT8, INT16, UINT8)
        self.sources: list[Callable[[], NDArray[Any]]] = []
        self.calls = 1
        # For where the usual oracle is known to be wrong.
        self.oracle: Oracle | None = None

    def between(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high + 1))

    def flag(self) -> bool:
        return bool(self.between(0, 1))

    def choice(self, options: Sequence[T]) -> T:
        return options[self.between(0, len(options) - 1)]

    def sizes(self, rank: int = 0, least: int = 1) -> list[int]:
        return [self.between(least, self.size) for _ in range(rank or self.between(1, 4))]

    def axis(self, rank: int) -> int:
        return self.between(-rank, rank - 1)

    def plain(self, shape: Shape, dtype: str) -> int:
        return self.add_tensor(shape, None, 0, dtype)

    def tensor(self, shape: Shape, reach: float = 4.0, dtype: str = "") -> int:
        """For values of up to about `reach`."""
        dtype = dtype or self.dtype
        if dtype not in (INT8, INT16, UINT8):
            return self.plain(shape, dtype)
        scale = reach * self.random.uniform(0.5, 1.5) / (32768 if dtype == INT16 else 128)
        zero_point = {INT8: 0, UINT8: 128}[dtype] + self.between(-70, 70) if dtype != INT16 else 0
        return self.add_tensor(shape, scale, zero_point, dtype)

    def fixed(self, shape: Shape, int8: tuple[float, int]) -> int:
        """With the quantisation that an operator demands of its output."""
        if not self.is_quantized:
            return self.tensor(shape)
        scale, zero_point = (2.0**-15, 0) if self.kind == INT16 else int8
        return self.add_tensor(shape, scale, zero_point + 128 * (self.kind == UINT8), self.kind)

    def like(self, other: int, shape: Shape) -> int:
        """With the quantisation of another tensor."""
        index = self.tensor(shape)
        self.tensors[index].quantization = self.tensors[other].quantization
        return index

    def values(self, shape: Shape, dtype: str = "", least: int | None = None) -> NDArray[Any]:
        dtype = dtype or self.dtype
        if dtype == FLOAT:
            return np.array(self.random.uniform(-4 if least is None else least, 4, shape), dtype)
        low, high = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        low, high = (low, high) if high < 1 << 16 else (-20, 20)
        return np.array(
            self.random.integers(low if least is None else least, high + 1, shape), dtype
        )

    def feed(self, tensor: int, source: Callable[[], NDArray[Any]]) -> int:
        self.inputs.append(tensor)
        self.sources.append(source)
        return tensor

    def input(self, shape: Shape, like: int | None = None, is_positive: bool = False) -> int:
        tensor = self.tensor(shape) if like is None else self.like(like, shape)
        least = None
        if is_positive:
            least = self.zero_point(tensor) + 1 if self.is_quantized else 1
        return self.feed(tensor, lambda: self.values(shape, least=least))

    def symmetric_input(self, shape: Shape) -> int:
        """Some of TensorFlow Lite Micro's operators are right only for the zero point 0."""
        tensor = self.input(shape)
        if self.is_quantized:
            self.tensors[tensor].quantization.zeroPoint = [0]
        return tensor

    def plain_input(self, shape: Shape, dtype: str) -> int:
        return self.feed(self.plain(shape, dtype), lambda: self.values(shape, dtype))

    def indices(self, shape: Shape, limit: Any) -> int:
        """An input of indices below `limit`."""
        return self.feed(
            self.plain(shape, INT32), lambda: np.array(self.random.integers(0, limit, shape), INT32)
        )

    def integers(self, values: Any) -> int:
        return self.add_constant(np.array(values, INT32))

    def state(self, tensor: int) -> int:
        self.tensors[tensor].isVariable = True
        self.calls = 4
        return tensor

    def weights(self, shape: Shape, axis: int | None = None, gain: float = 1.0) -> int:
        """They keep sums near their inputs' size. Filters along `axis` may differ in scale."""
        filters = shape[axis or 0]
        reach = gain / math.sqrt(math.prod(shape) / filters)
        if self.kind == FLOAT:
            return self.add_constant(self.values(shape) * np.float32(reach / 4))
        if self.kind == UINT8:
            return self.add_constant(self.values(shape), reach / 128, self.between(100, 150))
        count = filters if axis is not None and self.flag() else 1
        scales = reach / 128 * self.random.uniform(0.5, 1.5, count)
        return self.add_constant(self.values(shape, INT8, -127), scales, 0, axis or 0)

    def bias(self, source: int, weights: int, count: int, dtype: str = "") -> int:
        if not self.is_quantized:
            return self.add_constant(self.values([count]) / np.float32(4))
        scales = self.tensors[weights].quantization.scale * np.float32(self.scale(source))
        dtype = dtype or ("int64" if self.kind == INT16 else INT32)
        return self.add_constant((self.random.uniform(-1, 1, count) / scales).astype(dtype), scales)

    def op(
        self, name: str, inputs: Sequence[int], outputs: Any, options: str = "", **fields: Any
    ) -> int:
        """Adds an operator whose outputs are the model's."""
        first = self.add_operator(name, inputs, outputs, options and options + "Options", **fields)
        self.outputs += self.operators[-1].outputs
        return first


Generator = Callable[[Draw, str], Any]

# Each operator's generator, and the kinds of data to draw it for.
GENERATORS: dict[str, tuple[Generator, Sequence[str]]] = {}


def draws(names: str, kinds: Sequence[str]) -> Callable[[Generator], Generator]:
    def register(generator: Generator) -> Generator:
        GENERATORS.update({name: (generator, kinds) for name in names.split()})
        return generator

    return register


def camel(name: str) -> str:
    return name.title().replace("_", "")
