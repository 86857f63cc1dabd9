"""Extract OCR words, detected objects and appearance features from an example's image."""

import threading
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from PIL import Image

from data_tfrecord.errors import InputError
from data_tfrecord.example import Example, Regions
from data_tfrecord.extractors import detector, image_decoding, orientation
from data_tfrecord.extractors.appearance import pool_features
from data_tfrecord.extractors.cache import LAYOUT_FIELDS, LayoutCache, compute_cache_key
from data_tfrecord.extractors.page_reader import PageReader
from data_tfrecord.extractors.page_text import PageText

MIN_OBJECT_SCORE = 0.5
_CACHE_VERSION = 3  # increment when a change to any extractor alters its results


class ImageFeatureExtractor:
    """A thread-safe, caching extractor of words, objects and appearance features.

    Each model is loaded on first use. TensorFlow is imported only if the object detector runs.

    Args:
        cache_directory: A directory that stores the result for each image. With None, recent results are
            cached in a bounded amount of memory.
        ocr_language: Tesseract language codes such as "rus" or "rus+eng", or None for the default OCR.
    """

    def __init__(self, cache_directory: Path | None = None, *, ocr_language: str | None = None) -> None:
        self._cache = LayoutCache(cache_directory)
        self._page_reader = PageReader(ocr_language)
        self._detector_lock = threading.Lock()
        self._detector: detector.Detector | None = None

    def extract(
        self, example: Example, *, read_words: bool, detect_objects: bool, appearance: Collection[str] = ()
    ) -> Example:
        """Return `example` with the requested parts of its layout extracted from `example.image`.

        Args:
            example: An example whose `image` is set. Its size is set from the image unless it specifies one.
            read_words: Whether to replace `example.ocr` with the words on the image. If the text is
                rotated, the result's size and boxes are in the upright frame and its `rotation` is set.
            detect_objects: Whether to replace `example.objects` with the detected objects.
            appearance: The features to compute: "ocr_appearance", "object_appearance" or both.

        Raises:
            InputError: If the image cannot be read. `SetupError` if a model or a package is missing.
        """
        if example.image is None:
            raise ValueError("`extract` requires an example with an image. Received: example.image=None")
        source, page = example.image
        input_layout = _copy_layout(example, Example())
        ocr_source = self._page_reader.ocr_source if read_words else ""
        settings = (_CACHE_VERSION, page, ocr_source, detect_objects, sorted(appearance), detector.SOURCE)

        def compute_layout() -> Example:
            layout = _resolve_size(input_layout, image_decoding.get_image_size(source, page))
            if read_words:
                layout = _add_text(
                    layout, self._page_reader.read_page(source, page, (layout.width, layout.height))
                )
            if detect_objects or appearance:
                image = orientation.rotate_upright(image_decoding.load_image(source, page), layout.rotation)
                layout = self._extract_visual_features(image, layout, detect_objects, appearance)
            return layout

        key = compute_cache_key(image_decoding.read_bytes(source), input_layout, settings)
        return _copy_layout(self._cache.get_or_compute(key, compute_layout), example)

    def _extract_visual_features(
        self, image: Image.Image, layout: Example, detect_objects: bool, appearance: Collection[str]
    ) -> Example:
        size = layout.width, layout.height
        detections = self._get_detector().detect(image, size)
        objects = layout.objects
        if detect_objects:
            # With object appearance, low-scoring queries stay unlabelled, as the paper uses 100 regions.
            label_count = int((detections.scores >= MIN_OBJECT_SCORE).sum())
            object_count = len(detections.labels) if "object_appearance" in appearance else label_count
            labels = detections.labels[:label_count] + ("",) * (object_count - label_count)
            objects = Regions(labels, detections.boxes[:object_count])

        def add_appearance(regions: Regions, feature_name: str) -> Regions:
            if feature_name not in appearance:
                return regions
            pooled_features = pool_features(detections.feature_map, regions.boxes, size)
            return replace(regions, features={**regions.features, "appearance": pooled_features})

        return replace(
            layout,
            ocr=add_appearance(layout.ocr, "ocr_appearance"),
            objects=add_appearance(objects, "object_appearance"),
            feature_source=detector.SOURCE if appearance else layout.feature_source,
        )

    def _get_detector(self) -> detector.Detector:
        with self._detector_lock:
            self._detector = self._detector or detector.Detector()
            return self._detector


def _resolve_size(layout: Example, image_size: tuple[int, int]) -> Example:
    """Set the size to `image_size`, unless `layout` declares a size other than its transpose."""
    declared_size = layout.width, layout.height
    if declared_size != image_size and declared_size == image_size[::-1]:
        if layout.ocr.boxes.any() or layout.objects.boxes.any():
            raise InputError(
                f"'width' and 'height' specify {declared_size[0]} x {declared_size[1]} for the boxes, "
                f"but the upright image is {image_size[0]} x {image_size[1]}"
            )
    elif all(declared_size):
        return layout
    return replace(layout, width=image_size[0], height=image_size[1])


def _add_text(layout: Example, text: PageText) -> Example:
    """Add the words to `layout`, and transform all of its boxes to the upright frame."""
    size = layout.width, layout.height
    width, height = orientation.rotate_size(size, text.rotation)
    words, objects = (
        replace(regions, boxes=orientation.rotate_boxes(regions.boxes, size, text.rotation))
        for regions in (text.words, layout.objects)
    )
    return replace(
        layout,
        width=width,
        height=height,
        ocr=words,
        objects=objects,
        ocr_source=text.source,
        rotation=text.rotation,
        unread_region_count=text.unread_region_count,
    )


def _copy_layout(source: Example, destination: Example) -> Example:
    return replace(destination, **{name: getattr(source, name) for name in LAYOUT_FIELDS})
