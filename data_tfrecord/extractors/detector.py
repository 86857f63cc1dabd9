"""Object detection with DETR, which also provides the feature map for appearance features."""

import json
from dataclasses import dataclass

import numpy as np
from PIL import Image

from data_tfrecord import boxes
from data_tfrecord.example import FloatArray
from data_tfrecord.extractors.hub import download_file

REPOSITORY = "facebook/detr-resnet-50"
SHORT_SIDE, LONG_SIDE = 800, 1333
SOURCE = f"detr-resnet-50-{SHORT_SIDE}"

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)


@dataclass(frozen=True)
class Detections:
    """The predictions of all 100 DETR queries, in order of descending score.

    Attributes:
        labels: The COCO label of each query.
        scores: `(100,)`, the probability of each label.
        boxes: `(100, 4)`, in pixels.
        feature_map: `(row_count, column_count, 2048)`, spanning the whole image.
    """

    labels: tuple[str, ...]
    scores: FloatArray
    boxes: FloatArray
    feature_map: FloatArray


class Detector:
    """DETR with its published weights. Construction imports TensorFlow, and downloads the weights once."""

    def __init__(self) -> None:
        self._labels = json.loads(download_file(REPOSITORY, "config.json").read_bytes())["id2label"]
        weights_path = download_file(REPOSITORY, "model.safetensors")

        import tensorflow as tf
        from safetensors.numpy import load_file

        from data_tfrecord.extractors.detr import Detr

        self._run_network = tf.function(
            Detr(load_file(weights_path)),
            input_signature=[tf.TensorSpec([1, None, None, 3])],
            autograph=False,
        )

    def detect(self, image: Image.Image, size: tuple[int, int]) -> Detections:
        """Detect the objects in an RGB `image`, with boxes in the pixels of an image of `size`."""
        from scipy.special import softmax

        scale = min(SHORT_SIDE / min(size), LONG_SIDE / max(size))
        width, height = (max(round(side * scale), 1) for side in size)
        pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR), np.float32)
        outputs = self._run_network(((pixels / 255 - _IMAGENET_MEAN) / _IMAGENET_STD)[None])
        logits, center_boxes, feature_map = (output.numpy()[0] for output in outputs)
        probabilities = softmax(logits, axis=-1)[:, :-1]
        order = np.argsort(-probabilities.max(1), kind="stable")
        centers, half_sizes = center_boxes[order, :2], center_boxes[order, 2:] / 2
        corner_boxes = np.hstack([centers - half_sizes, centers + half_sizes]).clip(0, 1)
        return Detections(
            labels=tuple(self._labels[str(index)] for index in probabilities[order].argmax(1)),
            scores=probabilities[order].max(1),
            boxes=boxes.rescale_boxes(corner_boxes, (1, 1), size),
            feature_map=feature_map,
        )
