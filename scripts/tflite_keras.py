"""Writes an archive of Keras layers, as TensorFlow's converter gives them in each mode.

    python scripts/tflite_keras.py tests/fixtures/keras.npz

That writes the few that the tests keep; `--only .` writes all. It needs tensorflow.
Models with an open batch are called with several batch sizes.
"""

import argparse
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from keras import layers, ops
from numpy.typing import NDArray
from tflite_oracles import Archive, Oracle, attempt, run_litert, run_micro

IMAGE, SEQUENCE, VOLUME, TOKENS = (8, 6, 3), (6, 4), (4, 4, 4, 2), (6,)

ACTIVATIONS = """celu elu exponential gelu hard_sigmoid hard_silu hard_tanh leaky_relu log_sigmoid
log_softmax mish relu6 selu silu softmax softplus softsign squareplus tanh tanh_shrink""".split()
MERGES = "Add Average Concatenate Maximum Minimum Multiply Subtract".split()


def on(shape: Sequence[int], layer: str, *arguments: Any, **options: Any) -> Any:
    return shape, lambda x: getattr(layers, layer)(*arguments, **options)(x)


def paired(layer: str, **options: Any) -> Any:
    return SEQUENCE, lambda x: getattr(layers, layer)(**options)([x, layers.Dense(4)(x)])


def embedded(layer: Callable[[], Any], **options: Any) -> Any:
    return TOKENS, lambda x: layer()(layers.Embedding(300, 4, **options)(x))


def causal_attention(x: Any) -> Any:
    return layers.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True)


MODELS: dict[str, tuple[Sequence[int], Callable[[Any], Any]]] = {
    **{name: on(SEQUENCE, "Activation", name) for name in ACTIVATIONS},
    **{name.lower(): paired(name) for name in [*MERGES, "Attention", "AdditiveAttention"]},
    "dot": paired("Dot", axes=2, normalize=True),
    "dense": (IMAGE, lambda x: layers.Dense(12, "relu")(layers.Flatten()(x))),
    "einsum": on(SEQUENCE, "EinsumDense", "abc,cde->abde", (6, 2, 3), bias_axes="de"),
    "conv1d_causal": on(SEQUENCE, "Conv1D", 5, 3, padding="causal", dilation_rate=2),
    "conv2d": on(IMAGE, "Conv2D", 40, 3, 2, "same", activation="relu"),
    "conv2d_dilated": on(IMAGE, "Conv2D", 4, 2, dilation_rate=3, padding="same"),
    "conv3d": on(VOLUME, "Conv3D", 3, 2, padding="same"),
    "separable1d": on(SEQUENCE, "SeparableConv1D", 5, 3, dilation_rate=2),
    "separable2d": on(IMAGE, "SeparableConv2D", 5, 3, depth_multiplier=2),
    "transposed1d": on(SEQUENCE, "Conv1DTranspose", 3, 4, 3),
    "transposed2d": on(IMAGE, "Conv2DTranspose", 4, 3, 2, "same", activation="relu"),
    "transposed3d": on(VOLUME, "Conv3DTranspose", 2, 3, 2),
    "average_pool1d": on(SEQUENCE, "AveragePooling1D", 3, 2, "same"),
    "max_pool2d": on(IMAGE, "MaxPooling2D", 3, 2, "same"),
    "global_average": on(IMAGE, "GlobalAveragePooling2D"),
    "global_max": on(VOLUME, "GlobalMaxPooling3D"),
    "batch_norm": on(IMAGE, "BatchNormalization"),
    "layer_norm": on(SEQUENCE, "LayerNormalization"),
    "group_norm": on(SEQUENCE, "GroupNormalization", 2),
    "rms_norm": on(SEQUENCE, "RMSNormalization"),
    "unit_norm": on(SEQUENCE, "UnitNormalization"),
    "normalization": on(IMAGE, "Normalization", mean=[1, 0, -1], variance=[2, 1, 3]),
    "rescaling": on(IMAGE, "Rescaling", 0.3, -1),
    "prelu": on(IMAGE, "PReLU", shared_axes=[1, 2]),
    "relu_limited": on(SEQUENCE, "ReLU", 2.0, 0.1, 0.5),
    "cropping": on(IMAGE, "Cropping2D", ((1, 2), (0, 1))),
    "center_crop": on(IMAGE, "CenterCrop", 4, 4),
    "padding": on(VOLUME, "ZeroPadding3D", 1),
    "permute": on(IMAGE, "Permute", (3, 1, 2)),
    "repeat": (SEQUENCE, lambda x: layers.RepeatVector(3)(layers.Flatten()(x))),
    "upsampling1d": on(SEQUENCE, "UpSampling1D", 3),
    "upsampling2d": on(IMAGE, "UpSampling2D", (2, 3)),
    "upsampling_bilinear": on(IMAGE, "UpSampling2D", 2, interpolation="bilinear"),
    "resizing": on(IMAGE, "Resizing", 5, 9),
    "masking": on(SEQUENCE, "Masking"),
    "discretization": on(SEQUENCE, "Discretization", [-1.0, 0.0, 0.5]),
    "category": on(TOKENS, "CategoryEncoding", 300, "one_hot"),
    "spectrogram": on((32, 1), "STFTSpectrogram", "magnitude", 8, 4),
    "time_distributed": (VOLUME, lambda x: layers.TimeDistributed(layers.Conv2D(3, 2))(x)),
    "self_attention": (SEQUENCE, causal_attention),
    "grouped_attention": (SEQUENCE, lambda x: layers.GroupQueryAttention(2, 4, 2)(x, x)),
    "statistics": (SEQUENCE, lambda x: [ops.mean(x, 1), ops.cumsum(x, 1), ops.max(x, 2)]),
    "embedding": embedded(lambda: layers.GlobalAveragePooling1D(), mask_zero=True),
    "lstm_masked": embedded(lambda: layers.LSTM(3, return_sequences=True), mask_zero=True),
    "lstm": on(SEQUENCE, "LSTM", 5),
    "lstm_backwards": on(SEQUENCE, "LSTM", 5, go_backwards=True, return_sequences=True),
    "lstm_stateful": on(SEQUENCE, "LSTM", 5, stateful=True),
    "lstm_bidirectional": (SEQUENCE, lambda x: layers.Bidirectional(layers.LSTM(3))(x)),
    "gru": on(SEQUENCE, "GRU", 5, return_sequences=True, return_state=True),
    "gru_unrolled": on(SEQUENCE, "GRU", 5, unroll=True, reset_after=False),
    "gru_stateful": on(SEQUENCE, "GRU", 5, stateful=True, unroll=True),
    "simple_rnn": on(SEQUENCE, "SimpleRNN", 5, return_sequences=True),
    "conv_lstm": on(VOLUME, "ConvLSTM2D", 2, 2, return_sequences=True),
}

MODES = ["float", "open", "float16", "dynamic", "int8", "uint8", "16x8", "open_int8"]

FIXTURES = "|".join(
    [
        r"^(lstm_masked|lstm_bidirectional|lstm_stateful|simple_rnn|spectrogram)\.float$",
        r"^(conv_lstm|separable2d)\.float16|^(gru|conv2d|embedding)\.dynamic",
        r"^(dense|self_attention|conv2d_dilated|upsampling2d|transposed1d)\.open",
        r"^(layer_norm|gru_stateful|relu6|transposed2d|dot|resizing)\.(u?int8|16x8)",
    ]
)


def draw(random: np.random.Generator, shape: Sequence[int], dtype: Any) -> NDArray[Any]:
    if dtype == np.float32:
        return random.normal(size=shape).astype(dtype)
    if dtype == np.int32:
        return random.integers(-50, 300, shape, dtype).clip(0)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


def convert(name: str, mode: str, quantizes_ends: bool, random: np.random.Generator) -> bytes:
    shape, function = MODELS[name]
    dtype = np.int32 if shape == TOKENS else np.float32
    source = keras.Input(shape, None if mode.startswith("open") else 1, np.dtype(dtype).name)
    keras.utils.set_random_seed(0)
    model = keras.Model(source, function(source))
    for weights in model.trainable_weights:
        weights.assign(random.normal(0, 0.4, weights.shape))
    converter = tf.lite.TFLiteConverter.from_keras_model(model)

    def samples() -> Iterator[list[NDArray[Any]]]:
        return ([draw(random, (1, *shape), dtype)] for _ in range(8))

    if mode not in ("float", "open"):
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if mode == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if "8" in mode:
        converter.representative_dataset = samples
    if mode == "16x8":
        wide = tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        converter.target_spec.supported_ops = [wide, tf.lite.OpsSet.TFLITE_BUILTINS]
    ends = {"int8": tf.int8, "uint8": tf.uint8, "16x8": tf.int16}.get(mode)
    if ends and quantizes_ends:
        converter.inference_input_type = converter.inference_output_type = ends
    return bytes(converter.convert())


def oracles(name: str, mode: str, outputs: Sequence[Any]) -> list[tuple[Oracle, float]]:
    if "8" not in mode:
        return [(run_litert, 0.1 if mode == "dynamic" else 2e-5)]
    # LiteRT's other rounding adds up over layers.
    step = max(port["quantization"][0] if port["dtype"] != np.float32 else 0 for port in outputs)
    if not step:
        return [(run_litert, 0.1)]
    both: list[tuple[Oracle, float]] = [(run_micro, 0), (run_litert, 40 if mode == "16x8" else 2)]
    # TensorFlow Lite Micro's RELU6 ignores the output's quantisation.
    return both[name == "relu6" :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--only", default=FIXTURES, help="a pattern for names such as lstm.int8")
    arguments, archive = parser.parse_args(), Archive()
    for name, mode in ((name, mode) for name in MODELS for mode in MODES):
        if not re.search(arguments.only, stem := f"{name}.{mode}"):
            continue
        if stem == "self_attention.16x8":
            # The mask gives the softmax a scale of 7e33, which overflows in the runtime.
            continue
        random = np.random.default_rng(zlib.crc32(stem.encode()))
        # Where an end cannot be quantised, both stay float.
        model = attempt(convert, name, mode, True, random)
        if not (model := model or attempt(convert, name, mode, False, random)):
            print(f"{stem}: the converter refuses it")
            continue
        ports = Interpreter(model_content=model)
        [port], sizes = ports.get_input_details(), [1, 3] if mode.startswith("open") else [1, 1]
        calls = [[draw(random, (size, *port["shape"][1:]), port["dtype"])] for size in sizes]
        if not archive.add(stem, model, calls, oracles(name, mode, ports.get_output_details())):
            print(f"{stem}: neither runtime runs it")
    np.savez_compressed(arguments.archive, **archive.arrays)


if __name__ == "__main__":
    main()
