"""Writes random int8 models, with TensorFlow Lite Micro's outputs for them.

    python scripts/random_models.py tests/fixtures --count 12

Every layer's result is an output too, unless it feeds a residual add.
"""

import argparse
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tflite_builder import ModelBuilder, write_case

SAME, VALID = 0, 1

# The typical distance of an int8 value from its zero point, and of a weight from zero.
SPREAD = 70


class RandomModel(ModelBuilder):
    def __init__(self, random: np.random.Generator) -> None:
        super().__init__()
        self.random = random

    def between(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high + 1))

    def data(self, shape: tuple[int, ...], low: int = -128) -> NDArray[np.int8]:
        return self.random.integers(low, 128, shape, dtype=np.int8)

    def result(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """A tensor for a layer's result, and the layer's fused activation."""
        activation = self.between(0, 3)
        is_rectified = activation in (1, 3) and self.random.random() < 0.6
        zero_point = -128 if is_rectified else self.between(-60, 60)
        return self.add_tensor(shape, self.random.uniform(0.01, 0.06), zero_point), activation

    def window(self, length: int, dilates: bool, padding: int) -> tuple[int, int, int, int]:
        """A size, stride and dilation that fit, and the length of the output."""
        size, stride = self.between(1, 4), self.between(1, 2)
        dilation = self.between(1, 2) if dilates else 1
        if padding == SAME:
            return size, stride, dilation, math.ceil(length / stride)
        size = min(size, (length - 1) // dilation + 1)
        return size, stride, dilation, (length - (size - 1) * dilation - 1) // stride + 1

    def parameters(
        self, source: int, result: int, shape: tuple[int, ...], axis: int, zero_point: int = 0
    ) -> list[int]:
        """Weights and a bias, scaled so that results neither vanish nor all saturate."""
        filters = shape[axis]
        count = filters if self.random.random() < 0.6 and zero_point == 0 else 1
        gain = self.random.uniform(0.2, 1.0, count) / SPREAD / math.sqrt(math.prod(shape) / filters)
        scales = gain * self.scale(result) / self.scale(source)
        weights = self.add_constant(self.data(shape, -127), scales, zero_point, axis)
        if self.random.random() < 0.15:
            return [weights, -1]
        bias = self.random.integers(-3000, 3000, filters, dtype=np.int32)
        return [weights, self.add_constant(bias, scales * self.scale(source))]

    def convolution(self, source: int, keeps_shape: bool = False) -> int:
        batch, height, width, channels = self.shape(source)
        padding = SAME if keeps_shape else self.between(SAME, VALID)
        rows, columns = (self.window(length, True, padding) for length in (height, width))
        if keeps_shape:
            rows, columns = (rows[0], 1, rows[2], height), (columns[0], 1, columns[2], width)
        fields: dict[str, Any] = {"padding": padding, "strideH": rows[1], "strideW": columns[1]}
        fields |= {"dilationHFactor": rows[2], "dilationWFactor": columns[2]}
        if self.random.random() < 0.4:
            multiplier = 1 if keeps_shape or channels > 12 else self.between(1, 3)
            filters, axis = channels * multiplier, 3
            shape = (1, rows[0], columns[0], filters)
            name, options = "DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions"
            fields["depthMultiplier"] = multiplier
        else:
            groups = math.gcd(channels, self.between(1, 3))
            filters, axis = channels if keeps_shape else groups * self.between(1, 9), 0
            shape = (filters, rows[0], columns[0], channels // groups)
            name, options = "CONV_2D", "Conv2DOptions"
        result, fields["fusedActivationFunction"] = self.result(
            (batch, rows[3], columns[3], filters)
        )
        inputs = [source, *self.parameters(source, result, shape, axis)]
        return self.add_operator(name, [i for i in inputs if i >= 0], result, options, **fields)

    def add(self, source: int) -> int:
        shape = self.shape(source)
        if self.random.random() < 0.6:
            other = self.convolution(source, keeps_shape=True)
        else:
            sizes = tuple(size if self.between(0, 1) else 1 for size in shape[self.between(0, 3) :])
            other = self.add_constant(self.data(sizes), 0.02, self.between(-128, 127))
        result, activation = self.result(shape)
        inputs = [source, other][:: 1 - 2 * self.between(0, 1)]
        return self.add_operator(
            "ADD", inputs, result, "AddOptions", fusedActivationFunction=activation
        )

    def pool(self, source: int) -> int:
        batch, height, width, channels = self.shape(source)
        padding = self.between(SAME, VALID)
        rows, columns = (self.window(length, False, padding) for length in (height, width))
        shape = (batch, rows[3], columns[3], channels)
        return self.add_operator(
            ["AVERAGE_POOL_2D", "MAX_POOL_2D"][self.between(0, 1)],
            [source],
            self.add_tensor(shape, self.scale(source), self.zero_point(source)),
            "Pool2DOptions",
            padding=padding,
            strideH=rows[1],
            strideW=columns[1],
            filterHeight=rows[0],
            filterWidth=columns[0],
            fusedActivationFunction=self.between(0, 3),
        )

    def fully_connected(self, source: int) -> int:
        shape = self.shape(source)
        depth, filters = math.prod(shape[self.between(1, 3) :]), self.between(1, 14)
        result, activation = self.result((math.prod(shape) // depth, filters))
        zero_point = self.between(-9, 9) if self.random.random() < 0.2 else 0
        inputs = [source, *self.parameters(source, result, (filters, depth), 0, zero_point)]
        options = "FullyConnectedOptions"
        return self.add_operator(
            "FULLY_CONNECTED", inputs, result, options, fusedActivationFunction=activation
        )

    def softmax(self, source: int) -> int:
        bits = 16 if self.random.random() < 0.3 else 8
        result = self.add_tensor(self.shape(source), 2.0**-bits, -(2 ** (bits - 1)), f"int{bits}")
        beta = 2.0 ** self.random.uniform(-2, 4)
        return self.add_operator("SOFTMAX", [source], result, "SoftmaxOptions", beta=beta)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, required=True)
    parser.add_argument("--size", type=int, default=12, help="the most rows, columns and channels")
    arguments = parser.parse_args()
    for index in range(arguments.count):
        model = RandomModel(np.random.default_rng(index))
        shape = (model.between(1, 2), *(model.between(1, arguments.size) for _ in range(3)))
        value = model.add_input(shape, 0.03, model.between(-128, 127))
        layers = [model.convolution, model.convolution, model.add, model.pool]
        for layer in model.random.permutation(len(layers)):
            value = layers[layer](value)
            model.outputs.append(value)
        model.outputs.append(model.fully_connected(value))
        model.outputs.append(model.softmax(model.outputs[-1]))
        folder = arguments.folder / f"random_{index:02}"
        write_case(folder, model.finish(), [model.data(shape)], "random int8 layers")


if __name__ == "__main__":
    main()
