"""Trains the digit classifier in models/digits, and converts it to int8. Needs TensorFlow.

python scripts/train_digits.py models/digits
"""

import argparse
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tflite_builder import write_case


def network(batch: int | None) -> Any:
    layers = tf.keras.layers
    image = layers.Input((8, 8, 1), batch_size=batch)
    features = layers.Conv2D(16, 3, padding="same", activation="relu")(image)
    block = layers.DepthwiseConv2D(3, padding="same", activation="relu")(features)
    features = layers.ReLU()(features + layers.Conv2D(16, 1)(block))
    pooled = layers.Flatten()(layers.AveragePooling2D(2)(features))
    return tf.keras.Model(image, layers.Dense(10, activation="softmax")(pooled))


def convert(trained: Any, samples: NDArray[np.float32]) -> bytes:
    single = network(batch=1)
    single.set_weights(trained.get_weights())
    converter = tf.lite.TFLiteConverter.from_keras_model(single)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample[None]] for sample in samples)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    model = schema.ModelT.InitFromPackedBuf(converter.convert(), 0)
    subgraph = model.subgraphs[0]
    subgraph.tensors[subgraph.inputs[0]].name = "image"
    subgraph.tensors[subgraph.outputs[0]].name = "probabilities"
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder

    tf.keras.utils.set_random_seed(0)
    digits = load_digits()
    images = (digits.images[..., None] / 16).astype(np.float32)
    train, test, train_labels, test_labels = train_test_split(images, digits.target, random_state=0)
    trained = network(batch=None)
    trained.compile(tf.keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy")
    trained.fit(train, train_labels, epochs=50, verbose=0)
    model = convert(trained, train)

    interpreter = Interpreter(model_content=model)
    interpreter.allocate_tensors()
    (port,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    scale, zero_point = port["quantization"]
    quantised = (np.round(test / scale) + zero_point).astype(np.int8)[:, None]
    correct = 0
    for image, label in zip(quantised, test_labels, strict=True):
        interpreter.set_tensor(port["index"], image)
        interpreter.invoke()
        correct += int(interpreter.get_tensor(result["index"]).argmax() == label)
    print(f"int8 accuracy: {correct} of {len(test)} held-out images")
    seven = quantised[list(test_labels).index(7)]
    write_case(folder, model, [seven], "a digit classifier, and a held-out 7")
    print(seven.reshape(8, 8).astype(int) + 128)


if __name__ == "__main__":
    main()
