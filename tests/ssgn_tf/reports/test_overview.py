"""`ssgn inspect` and its page."""

import json

import pytest
from PIL import Image

from data_tfrecord.errors import InputError
from data_tfrecord.extractors.image_features import ImageFeatureExtractor
from ssgn_tf.cli.inspect import inspect
from tests.factories import write_jsonl
from tests.ssgn_tf.reports.factories import PHONE_VIEWPORT, assert_legible, draw_receipt

MARKUP = "</script><script>alert(1)</script>"


def test_overview_matches_expected_values_and_is_legible_on_a_phone(open_page, tmp_path):
    rows = [
        {"question": "what is the price?", "answers": ["a<b>c"], "ocr": ["a<b>c d"], "image_id": 1},
        {"question": "which price tag?", "answers": ["absent"], "ocr": ["a<b>c d"], "image_id": 1},
        {"question": "price?", "answers": ["w150"], "ocr": [f"w{index}" for index in range(200)]},
    ]
    data_path = write_jsonl(tmp_path / "data.jsonl", [row | {"ocr_source": MARKUP} for row in rows])
    inspect([data_path], output_path=tmp_path / "overview.html")
    page = open_page(tmp_path / "overview.html")
    assert page.locator(".statistic b").all_text_contents() == ["3", "2", "66.7%", "33.3%", "66.7%"]
    assert page.locator(".unaligned [data-column=Label]").all_text_contents() == ["absent"]
    word_counts = page.locator(".numeric").first.locator("td")
    assert word_counts.all_text_contents() == [MARKUP, "2", "202", "101.00", "2", "200"]
    cloud_counts = page.locator(".cloud title").all_text_contents()
    assert sorted(cloud_counts) == ["a<b>c: 1", "absent: 1", "price: 3", "tag: 1", "w150: 1"]
    page.set_viewport_size(PHONE_VIEWPORT)
    page.reload()
    assert_legible(page)


@pytest.mark.parametrize(("align_labels", "expected_percent"), [(True, 100), (False, 0)])
def test_inexact_label_gives_a_target_only_if_the_config_aligns_labels(
    align_labels, expected_percent, tmp_path, capsys
):
    (tmp_path / "config.yaml").write_text(f"base: small\nanswers: {{align_labels: {align_labels}}}")
    row = {"ocr": ["HARBOUR", "CINEMA"], "question": "name?", "answers": ["Harbour Cinema."]}
    inspect([write_jsonl(tmp_path / "data.jsonl", [row])], as_json=True, config=str(tmp_path / "config.yaml"))
    assert json.loads(capsys.readouterr().out)["trainable"] == expected_percent


def test_unaligned_label_is_listed_with_its_file_field_and_nearest_text(tmp_path, capsys):
    fields = {
        "company": "Harbour Cafe",
        "date": "14/08/2024",
        "total": "210.00",
        "cash": "250.00",
        "tip": "",
    }
    row = draw_receipt()[1] | {"image_id": "scan-7", "fields": fields}
    inspect([write_jsonl(tmp_path / "labels.jsonl", [row])], as_json=True)
    summary = json.loads(capsys.readouterr().out)
    assert (summary["config"], summary["trainable"]) == ("extract", 75)
    (label,) = summary["unaligned"]
    assert (label["file"], label["field"], label["nearest_text"]) == ("scan-7", "date", "14/03/2024")


@pytest.mark.parametrize("detect_objects", [False, True])
def test_detector_runs_only_if_the_config_uses_objects(detect_objects, tmp_path, monkeypatch):
    def raise_detector_option(self, example, *, detect_objects, **options):
        raise RuntimeError(f"detect_objects={detect_objects}")

    monkeypatch.setattr(ImageFeatureExtractor, "extract", raise_detector_option)
    Image.new("RGB", (40, 30)).save(tmp_path / "scan.png")
    (tmp_path / "config.yaml").write_text(f"base: small\ninputs: {{detect_objects: {detect_objects}}}")
    data_path = write_jsonl(tmp_path / "data.jsonl", [{"image": "scan.png", "question": "total?"}])
    with pytest.raises(RuntimeError, match=f"detect_objects={detect_objects}"):
        inspect([data_path], config=str(tmp_path / "config.yaml"))


def test_output_does_not_replace_an_image_that_the_data_names(tmp_path):
    Image.new("RGB", (40, 30)).save(tmp_path / "scan.png")
    data_path = write_jsonl(tmp_path / "data.jsonl", [{"image": "scan.png", "question": "total?"}])
    with pytest.raises(InputError, match="--overwrite"):
        inspect([data_path], output_path=tmp_path / "scan.png")
