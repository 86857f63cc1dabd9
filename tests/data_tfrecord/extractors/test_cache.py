from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import numpy as np

from data_tfrecord.example import Example, Regions
from data_tfrecord.extractors import cache
from data_tfrecord.extractors.image_features import ImageFeatureExtractor
from tests.data_tfrecord.extractors.pages import draw_lines, encode_image, extract_words

WORDS = Regions(
    ("Café",), np.array([[1, 2, 30, 40]], np.float32), {"appearance": np.ones((1, 2500), np.float32)}
)
LAYOUT = Example(width=50, height=60, ocr=WORDS, ocr_source="test", rotation=90, unread_region_count=3)


def test_stored_layout_persists_across_cache_instances(tmp_path):
    compute_layout = Mock(return_value=LAYOUT)
    cache.LayoutCache(tmp_path).get_or_compute("key", compute_layout)
    layout = cache.LayoutCache(tmp_path).get_or_compute("key", compute_layout)
    assert (layout, layout.rotation, layout.unread_region_count) == (LAYOUT, 90, 3)
    assert compute_layout.call_count == 1


def test_truncated_entry_is_recomputed(tmp_path):
    layout_cache = cache.LayoutCache(tmp_path)
    layout_cache.get_or_compute("key", lambda: LAYOUT)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:100])
    assert layout_cache.get_or_compute("key", lambda: replace(LAYOUT, width=70)).width == 70


def test_memory_cache_evicts_the_least_recently_used_entry(monkeypatch):
    monkeypatch.setattr(cache, "MAX_MEMORY_BYTES", 25_000)  # two entries
    layout_cache, computed_keys = cache.LayoutCache(None), []
    for key in "abacab":
        layout_cache.get_or_compute(key, lambda key=key: computed_keys.append(key) or LAYOUT)
    assert computed_keys == ["a", "b", "c", "b"]


def test_concurrent_requests_for_an_image_share_one_ocr_pass(ocr_calls):
    extractor, words = ImageFeatureExtractor(), ["OPEN", "EXIT", "SALE"] * 3
    images = [encode_image(draw_lines([word])[0]) for word in words]
    with ThreadPoolExecutor(len(images)) as executor:
        examples = list(executor.map(lambda image: extract_words(extractor, image), images))
    assert [example.ocr.texts for example in examples] == [(word,) for word in words]
    assert len(ocr_calls) == 3
