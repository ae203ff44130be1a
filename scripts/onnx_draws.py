"""What the families of random nodes are written with."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass
class Node:
    """The first input is the model's. The others are inputs or constants, or None if left out."""

    operator: str
    inputs: list[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: str = "y"
    opset: int = 21
    atol: float = 1e-4
    may_be_open: bool = True


@dataclass
class Dequantized:
    """An operand that a DequantizeLinear gives."""

    inputs: list[Any]
    axis: int = 0


class Draw:
    def __init__(self, seed: list[int]) -> None:
        self.random = np.random.default_rng(seed)

    def integer(self, least: int, greatest: int) -> int:
        return int(self.random.integers(least, greatest + 1))

    def integers(self, least: int, greatest: int, count: int) -> list[int]:
        return [self.integer(least, greatest) for _ in range(count)]

    def one_of(self, *choices: Any) -> Any:
        return choices[self.integer(0, len(choices) - 1)]

    def node(self, *choices: Node) -> Node:
        return choices[self.integer(0, len(choices) - 1)]

    def maybe(self, value: Any) -> Any:
        return self.one_of(value, None)

    def floats(self, *shape: int) -> Any:
        return self.random.normal(size=shape).astype(np.float32)

    def scales(self, *shape: int) -> Any:
        return self.random.uniform(0.01, 0.05, size=shape).astype(np.float32)

    def whole(self, dtype: str, least: int, greatest: int, *shape: int) -> Any:
        return self.random.integers(least, greatest + 1, size=shape).astype(dtype)

    def bytes(self, dtype: str, *shape: int) -> Any:
        """Signed ones have seven bits, or ONNX Runtime's sums would saturate on some processors."""
        return self.whole(dtype, *((0, 255) if dtype == "u1" else (-63, 63)), *shape)

    def quantized(self, dtype: str, *shape: int) -> list[Any]:
        return [self.bytes(dtype, *shape), self.scales(), self.bytes(dtype)]


Family = Callable[[Draw], Node]
FAMILIES: list[Family] = []


def family(draw: Family) -> Family:
    FAMILIES.append(draw)
    return draw
