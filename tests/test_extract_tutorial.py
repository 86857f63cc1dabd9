"""Runs the commands of docs/extract.md on generated receipts. It checks the workflow, not the accuracy."""

import csv
import json
import re
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import openpyxl
from PIL import Image, ImageDraw, ImageFont

from tests.factories import run_cli

PAGE = Path(__file__).parents[1] / "docs" / "extract.md"
FILE_COUNT, CORRECTED_ROW_COUNT = 11, 10
COMPANIES = ("Corner Shop", "Harbour Cafe", "North Market")


def write_receipts(directory):
    """Write the images to `directory`/scans, and return the fields of each by its relative path."""
    (directory / "scans").mkdir()
    labels = {}
    for number in range(1, FILE_COUNT + 1):
        company, date, total = COMPANIES[number % 3], f"{number:02}/03/2025", f"{number + 10}.50"
        image = Image.new("RGB", (300, 160), "white")
        text = f"{company}\nDate {date}\nTotal {total}"
        ImageDraw.Draw(image).multiline_text((20, 15), text, "black", ImageFont.load_default(28), spacing=16)
        image.save(directory / (filename := f"scans/{number:03}.jpg"))
        labels[filename] = {"company": company, "date": date, "total": total}
    return labels


@contextmanager
def start_server(arguments, directory):
    """Run `ssgn serve` on free ports, and yield its HTTP address."""
    command = [Path(sys.executable).with_name("ssgn"), *arguments, "--port", "0", "--rest-port", "0"]
    with subprocess.Popen(command, cwd=directory, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(match[1] for line in process.stderr if (match := re.search("http://([^/]+)", line)))
        finally:
            process.terminate()


def test_tutorial_commands_produce_a_served_model_that_matches_its_extraction(tmp_path):
    labels = write_receipts(tmp_path)
    script = "".join(re.findall(r"^```sh\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.M | re.S))
    draft_command, train_command, final_command, export_command, serve_command, curl_command = map(
        shlex.split, script.splitlines()
    )

    run_cli(*draft_command[1:], cwd=tmp_path)
    draft_lines = (tmp_path / "draft.csv").read_text(encoding="utf-8-sig").splitlines()
    assert draft_lines[0] in PAGE.read_text(encoding="utf-8")
    draft_rows = list(csv.DictReader(draft_lines))
    assert [row["file"] for row in draft_rows] == list(labels)

    with (tmp_path / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, draft_rows[0].keys())
        writer.writeheader()
        writer.writerows(row | labels[row["file"]] for row in draft_rows[:CORRECTED_ROW_COUNT])
    run_cli(*train_command[1:], "--steps", 2, cwd=tmp_path)

    assert "confidence is unreliable" in run_cli(*final_command[1:], cwd=tmp_path).stderr
    header, *cells = openpyxl.load_workbook(tmp_path / "receipts.xlsx").active.values
    assert list(header) == list(draft_rows[0])
    final_rows = [dict(zip(header, row, strict=True)) for row in cells]
    assert [row["file"] for row in final_rows] == list(labels)

    run_cli(*export_command[1:], cwd=tmp_path)
    with start_server(serve_command[1:], tmp_path) as address:
        command = [argument.replace("localhost:8501", address) for argument in curl_command]
        response = subprocess.check_output([*command, "--silent", "--noproxy", "*"], cwd=tmp_path)
    for name, prediction in zip(("total", "date"), json.loads(response)["predictions"], strict=True):
        assert prediction["answer"] == (final_rows[0][name] or "")
        assert abs(prediction["confidence"] - final_rows[0][f"{name}_confidence"]) < 1e-3
