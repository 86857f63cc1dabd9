"""The report of `ssgn explain`, in headless Chromium."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import ssgn_tf.pipeline
from data_tfrecord.errors import InputError
from data_tfrecord.example import ImageSource
from data_tfrecord.fields import from_mapping
from data_tfrecord.synthetic.scenes import scenes
from ssgn_tf.cli.explain import explain
from ssgn_tf.models.ssgn.vocabulary import END
from ssgn_tf.pipeline import QuestionAnsweringPipeline
from ssgn_tf.reports.explanations import render_explanation_report
from tests.factories import build_model, write_jsonl
from tests.ssgn_tf.models.graph_vqa.factories import build_graph_vqa_model, make_row
from tests.ssgn_tf.models.graph_vqa.numpy_reference import compute_logits_and_matching
from tests.ssgn_tf.models.ssgn.numpy_reference import has_edge
from tests.ssgn_tf.reports.factories import (
    PHONE_VIEWPORT,
    assert_legible,
    create_rule_pipeline,
    draw_receipt,
    measure_marks,
)

MARKUP = "</script><script>alert(1)</script>"
MARKUP_ROW = {
    "question": f'{MARKUP} <img src=x onerror="alert(2)"> <!-- =1+1',
    "answers": [MARKUP, "=1+1"],
    "width": 400,
    "height": 300,
    "ocr": [{"text": MARKUP, "box": [10, 10, 160, 30]}],
    "objects": [{"label": "<b>=1+1", "box": [0, 0, 200, 99]}],
}


@pytest.fixture(scope="module")
def ssgn_pipeline():
    """A tiny SSGN that copies one word, if there is any."""
    model = build_model("demo", [from_mapping(MARKUP_ROW)], "answers.max_steps=1", noise_stddev=0.2)
    token_ids = np.arange(len(model.vocabulary.output_tokens))
    model.network.decoder.word_bias.assign(np.where(token_ids == END, -1e3, -2e3))
    return QuestionAnsweringPipeline.from_model(model, "ssgn")


@pytest.fixture
def write_report(tmp_path, monkeypatch):
    def write_report(rows, *pipelines, **options):
        pipelines_by_name = {pipeline.name: pipeline for pipeline in pipelines or [create_rule_pipeline()]}
        monkeypatch.setattr(ssgn_tf.pipeline, "load_pipeline", pipelines_by_name.get)
        model_name, *compared_names = pipelines_by_name
        data_path, report_path = write_jsonl(tmp_path / "data.jsonl", rows), tmp_path / "report.html"
        explain(model_name, [data_path], report_path, *compared_names, **options)
        return report_path

    return write_report


@pytest.fixture
def receipt(tmp_path):
    image, layout = draw_receipt()
    image.save(tmp_path / "receipt.png")
    return layout | {"image": "receipt.png"}


def make_question(receipt, key, answer):
    return receipt | {"question": f"what is the {key}?", "answers": [answer]}


def get_word_box(receipt, text):
    return next(word["box"] for word in receipt["ocr"] if word["text"] == text)


def test_receipt_opens_at_full_width_with_only_the_copied_word_marked(open_page, write_report, receipt):
    page = open_page(write_report([make_question(receipt, "date", "14/03/2024")]))
    assert "receipt.png" in page.locator(".source").text_content()
    image_width = page.locator(".stage image").bounding_box()["width"]
    assert image_width > 0.94 * page.locator(".card").bounding_box()["width"]
    assert page.locator(".stage").evaluate("stage => stage.scrollHeight <= stage.clientHeight")
    assert page.locator(".stage :is(line, circle, text, .box)").count() == 0
    assert page.locator(".stage .mark").all_text_contents() == ["14/03/2024"]
    expected_boxes = [get_word_box(receipt, "14/03/2024")]
    np.testing.assert_allclose(measure_marks(page, "copied", 500), expected_boxes, atol=3)

    page.get_by_label("Zoom in").click()
    assert page.locator(".stage image").bounding_box()["width"] == pytest.approx(1.5 * image_width, rel=0.02)
    np.testing.assert_allclose(measure_marks(page, "copied", 500), expected_boxes, atol=3)
    page.mouse.move(800, 600)
    scroll_left = page.locator(".stage").evaluate("stage => stage.scrollLeft")
    page.mouse.down()
    page.mouse.move(850, 600)
    page.mouse.up()
    assert page.locator(".stage").evaluate("stage => stage.scrollLeft") == scroll_left - 50
    page.get_by_role("tab", name="Words").click()
    assert page.locator(".word-list p").all_inner_texts()[:2] == ["HARBOUR CAFE", "Date 14/03/2024"]
    page.get_by_role("tab", name="Token graph").click()
    assert "TSG is the token sparse graph" in page.locator(".side-panel").text_content()
    assert page.locator(".stage .label:visible").count() == 0


def test_wrong_answer_marks_the_expected_words_and_names_the_cause(open_page, write_report, receipt):
    rows = [make_question(receipt, "cash", "210.00"), make_question(receipt, "date", "14/08/2024")]
    page = open_page(write_report(rows))
    assert page.locator(".diagnosis b").text_content() == "Model error."
    np.testing.assert_allclose(
        measure_marks(page, "expected", 500), [get_word_box(receipt, "210.00")], atol=5
    )
    page.get_by_role("button", name="Expected").click()
    expect(page.locator(".stage .mark.expected")).to_be_in_viewport()
    expect(page.locator(".answer")).to_be_in_viewport()
    page.keyboard.press("ArrowDown")
    assert page.locator(".diagnosis b").text_content() == "OCR error."
    assert "“14/03/2024”" in page.locator(".diagnosis").text_content()


def test_parts_of_a_word_are_listed_without_spaces_and_marked_separately(open_page, write_report):
    row = MARKUP_ROW | {"answers": ["12.50"], "ocr": [{"text": "Total:12.50", "box": [0, 10, 220, 30]}]}
    model = build_model("demo", [from_mapping(row)], "inputs.word_parts=true", "answers.max_steps=1")
    model.network.decoder.word_bias.assign(np.full(len(model.vocabulary.output_tokens), 1e3))
    page = open_page(write_report([row], QuestionAnsweringPipeline.from_model(model)))
    assert page.locator(".diagnosis b").text_content() == "Model error."
    np.testing.assert_allclose(measure_marks(page, "expected", 400), [[120, 10, 220, 30]], atol=5)
    page.get_by_role("tab", name="Words").click()
    assert page.locator(".word-list p").first.inner_text() == "Total:12.50"


def test_verdict_follows_the_metric_of_each_model(open_page, write_report):
    row = {"question": "total", "answers": ["1250"], "ocr": ["Total", "12,50"]}
    page = open_page(
        write_report([row], *(create_rule_pipeline(name, name) for name in ("exact", "accuracy")))
    )
    assert page.locator(".badge").all_text_contents() == ["wrong", "right"]
    assert page.locator("aside .note").all_text_contents() == [
        "exact · exact match 0.0%",
        "accuracy · accuracy 100.0%",
    ]


def test_multi_page_question_shows_the_page_that_answered(open_page, tmp_path):
    layouts = [draw_receipt([line])[1] for line in (("Subtotal", "7.00"), ("Total", "9.50"))]
    pages = [
        replace(
            from_mapping(make_question(layout, "total", "7.00")),
            image=ImageSource(tmp_path / "invoice.pdf", number),
            page=number,
        )
        for number, layout in enumerate(layouts, 1)
    ]
    (tmp_path / "report.html").write_text(render_explanation_report([create_rule_pipeline()], pages), "utf-8")
    page = open_page(tmp_path / "report.html")
    assert page.locator(".row").count() == 1
    assert "invoice.pdf · page 2 of 2" in page.locator(".source").text_content()
    assert (
        "Model error. The OCR read the expected answer on page 1" in page.locator(".diagnosis").inner_text()
    )


def test_report_is_legible_on_a_phone(open_page, write_report, receipt, ssgn_pipeline):
    page = open_page(write_report([next(scenes(1, 2)), make_question(receipt, "total", "9")], ssgn_pipeline))
    page.set_viewport_size(PHONE_VIEWPORT)
    for row, tab_count in zip(page.locator(".row").all(), (5, 3), strict=True):
        row.click()
        assert page.get_by_role("tab").count() == tab_count
        for tab in page.get_by_role("tab").all():
            tab.click()
            assert_legible(page)


def test_reload_restores_the_question_filter_tab_and_zoom(open_page, write_report, receipt):
    rows = [make_question(receipt, f"item{index}", f"{index % 3}.00") for index in range(1, 7)]
    page = open_page(write_report(rows))
    page.get_by_role("button", name="Wrong").click()
    page.get_by_label("Search").fill("item")
    page.locator(".row", has_text="item5").click()
    page.get_by_role("tab", name="Words").click()
    page.get_by_label("Zoom out").click()
    page.reload()
    assert page.locator("h2").text_content() == "what is the item5?"
    assert page.locator(".row:visible").count() == 4
    assert page.get_by_label("Search").input_value() == "item"
    assert page.get_by_role("tab", selected=True).text_content().startswith("Words")
    assert page.get_by_label("Fit to width").text_content() == "70%"


def test_keyboard_reaches_the_tabs_past_200_questions(open_page, write_report):
    row = {"question": "total", "answers": ["1"], "ocr": ["Total", "1"]}
    page = open_page(write_report([row] * 200))
    focused_roles = []
    while "tab" not in focused_roles and len(focused_roles) < 10:
        page.keyboard.press("Tab")
        focused_roles.append(page.evaluate("document.activeElement.role"))
    assert focused_roles[-1] == "tab"
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("tab", name="Words", selected=True)).to_be_focused()


def test_markup_is_displayed_as_text(open_page, write_report, ssgn_pipeline, tmp_path):
    Image.new("RGB", (400, 300)).save(tmp_path / "<b>.png")
    page = open_page(write_report([MARKUP_ROW | {"image": "<b>.png"}], ssgn_pipeline))
    assert page.locator("h2").text_content() == MARKUP_ROW["question"]
    assert page.locator(".source").text_content().startswith("<b>.png")
    assert page.locator(".chip").all_text_contents() == MARKUP_ROW["answers"]
    assert page.locator(".answer mark").text_content() == MARKUP
    np.testing.assert_allclose(measure_marks(page, "copied", 400), [[10, 10, 160, 30]], atol=3)
    page.get_by_role("tab", name="Object–token graph").click()
    assert page.locator(".stage .label.object").text_content() == "<b>=1+1"
    assert page.locator("img").count() == 0


def test_missing_image_and_rejected_row_are_reported(open_page, write_report, ssgn_pipeline, capsys):
    rows = [MARKUP_ROW | {"image": "missing.png"}, {"question": "a " * 600, "ocr": ["a"]}]
    page = open_page(write_report(rows, ssgn_pipeline))
    assert (page.locator(".stage image").count(), page.locator(".stage .mark.copied").count()) == (0, 1)
    assert "unreadable images omitted: 1" in capsys.readouterr().err
    page.keyboard.press("ArrowDown")
    assert "word pieces" in page.locator(".error").text_content()


def test_dataset_with_only_empty_answers_is_not_scored(open_page, write_report):
    row = {"question": "total", "answers": [""], "ocr": ["Total", "1"]}
    page = open_page(write_report([row, row | {"answers": ["1"]}]))
    assert "not on this page" in page.locator(".diagnosis").text_content()
    page = open_page(write_report([row]))
    assert page.locator(".badge, .diagnosis, .row .wrong").count() == 0


def test_each_graph_shows_the_edges_of_the_reference_implementation(open_page, write_report, ssgn_pipeline):
    scene = next(scenes(1, 2))
    page = open_page(write_report([scene], ssgn_pipeline))
    words, objects = ([region["box"] for region in scene[key]] for key in ("ocr", "objects"))
    for graph_name, receivers, senders in (
        ("otsg", objects, words),
        ("osg", objects, objects),
        ("tsg", words, words),
    ):
        mask = np.array(
            [
                [has_edge(graph_name, receiver, sender, (960, 640)) for sender in senders]
                for receiver in receivers
            ]
        )
        edge_count = np.triu(mask | mask.T).sum() if receivers is senders else mask.sum()
        pair_count = np.triu(np.ones_like(mask)).sum() if receivers is senders else mask.size
        assert 0 < edge_count < pair_count
        tab = page.locator(f"#model-0-{graph_name}")
        tab.click()
        page.get_by_role("checkbox").check()
        assert f"{100 * (1 - mask.mean()):.1f}% pruned" in tab.text_content()
        assert page.locator(".edge.active").count() == edge_count
        assert page.locator(".edge.pruned").count() == pair_count - edge_count
    page.get_by_role("checkbox").uncheck()
    assert page.locator(".edge.pruned").count() == 0


def test_two_models_are_compared_filtered_and_limited(open_page, write_report, capsys):
    class DivergingPipeline(QuestionAnsweringPipeline):
        """Answers question 5 with the second word, and the others like the rule model."""

        def explain_examples(self, examples, parse_outputs):
            examples = (
                replace(example, question="id") if example.question_id == 5 else example
                for example in examples
            )
            return super().explain_examples(examples, parse_outputs)

    rows = [
        {"question": "total", "ocr": ["ID", "x", "Total", f"w{index}"], "answers": [f"w{index % 10}"]}
        for index in range(51)
    ]
    pipelines = create_rule_pipeline(), create_rule_pipeline("other", pipeline_class=DivergingPipeline)
    page = open_page(write_report(rows, *pipelines, limit=50))
    assert "the first 50 questions" in capsys.readouterr().err
    assert "rule · exact match 20.0%" in page.locator("aside header").text_content()
    assert (page.locator(".row").count(), page.locator(".card").count()) == (50, 2)
    visible_rows = page.locator(".row:not([hidden])")
    page.get_by_role("button", name="Wrong").click()
    assert visible_rows.count() == 40 + 1
    page.get_by_role("button", name="Differ").click()
    assert visible_rows.count() == 1
    assert page.locator(".answer").all_text_contents() == ["w4", "x"]
    assert page.locator(".badge").all_text_contents() == ["right", "wrong"]
    page.get_by_label("Search").fill("w9")
    assert visible_rows.count() == 0


def test_graph_vqa_shows_its_parse_and_the_reference_matching_weights(open_page, write_report):
    model = build_graph_vqa_model("abstract")
    page = open_page(write_report([make_row(0), make_row(2)], QuestionAnsweringPipeline.from_model(model)))
    assert page.locator(".parse-word").all_text_contents() == ["there", "is", "a", "black", "circle"]
    assert page.locator(".parse-relation").all_text_contents() == ["expl", "root", "det", "amod", "attr"]
    titles = page.locator(".matching td[title]").evaluate_all("cells => cells.map(cell => cell.title)")
    expected = compute_logits_and_matching(model, from_mapping(make_row(0)))[1]
    np.testing.assert_allclose([float(title.split()[-1]) for title in titles], expected.ravel(), atol=1e-3)


def test_export_without_explain_signature_raises_input_error(write_report, tmp_path):
    with pytest.raises(InputError, match="old: this export has no explain signature"):
        write_report([MARKUP_ROW], QuestionAnsweringPipeline("old", (), ["serve_examples"], None))
    assert not (tmp_path / "report.html").exists()


def test_other_file_at_output_path_is_replaced_only_with_overwrite(write_report, tmp_path):
    content = "<!doctype html><title>Why it answered</title>My notes"
    (tmp_path / "report.html").write_text(content)
    with pytest.raises(InputError, match="--overwrite"):
        write_report([MARKUP_ROW])
    assert (tmp_path / "report.html").read_text() == content
    assert "My notes" not in write_report([MARKUP_ROW], overwrite=True).read_text("utf-8")
