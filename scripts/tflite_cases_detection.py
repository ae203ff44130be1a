"""Random nodes of the operators that choose among boxes."""

import numpy as np
from flatbuffers import flexbuffers
from tflite_draw import FLOAT, INT32, UINT8, Draw, draws


@draws("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5", [FLOAT])
def suppression(draw: Draw, name: str) -> None:
    boxes, count = draw.size**2, draw.between(1, 3 * draw.size)
    limits = [draw.random.uniform(0.1, 0.6), draw.random.uniform(-2, 2)]
    inputs = [draw.input([boxes, 4]), draw.input([boxes]), draw.integers(count)]
    outputs = [draw.plain([count], INT32), draw.plain([], INT32)]
    if name.endswith("5"):
        limits.append(0)
        outputs.insert(1, draw.tensor([count]))
    draw.op(name, inputs + [draw.add_constant(np.array(limit, FLOAT)) for limit in limits], outputs)


@draws("TFLite_Detection_PostProcess", [FLOAT, UINT8])
def post_process(draw: Draw, name: str) -> None:
    """Every row is used, since the runtimes leave the others as they find them."""
    boxes, classes, count = 3 * draw.size**2, draw.between(1, 3), draw.between(1, 3)
    # Among equal scores the runtimes' order is not defined.
    is_regular = draw.kind == FLOAT and draw.flag()
    classes = 1 if draw.is_quantized else classes
    each = 1 if is_regular else draw.between(1, classes)
    anchors = draw.add_constant(draw.random.uniform(0.1, 1, [boxes, 4]).astype(FLOAT))
    if draw.is_quantized:
        anchors = draw.add_constant(draw.values([boxes, 4], least=20), 1 / 256, 0)
    inputs = [draw.input([1, boxes, 4]), draw.input([1, boxes, classes + draw.flag()]), anchors]
    shapes = [[1, count * each, 4], [1, count * each], [1, count * each], [1]]
    draw.op(name, inputs, [draw.plain(shape, FLOAT) for shape in shapes])
    options = {"max_detections": count, "max_classes_per_detection": each, "num_classes": classes}
    limits = {"nms_score_threshold": 0.5, "nms_iou_threshold": draw.random.uniform(0.3, 0.6)}
    scales = {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    fields = options | limits | scales | {"use_regular_nms": is_regular}
    draw.operators[-1].customOptions = list(flexbuffers.Dumps(fields))
    draw.is_quantized = False
