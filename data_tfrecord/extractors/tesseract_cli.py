"""Run the Tesseract program, which recognizes the languages that the default OCR does not."""

import os
import shutil
import subprocess

from data_tfrecord.errors import OperationError, SetupError


def run_tesseract(*arguments: str, stdin: bytes = b"") -> str:
    """Run `tesseract` with `arguments` and return its standard output."""
    if (executable := shutil.which("tesseract")) is None:
        raise SetupError(
            "--ocr-language requires Tesseract, which is not on the PATH. "
            "On Debian or Ubuntu, run `apt-get install tesseract-ocr`"
        )
    # On line images, the overhead of Tesseract's OpenMP threads exceeds the speedup.
    environment = {"OMP_THREAD_LIMIT": "1", **os.environ}
    result = subprocess.run([executable, *arguments], input=stdin, capture_output=True, env=environment)
    if result.returncode:
        message = " ".join(result.stderr.decode(errors="replace").split())[-300:]
        raise OperationError(f"tesseract exited with status {result.returncode}: {message}")
    return result.stdout.decode(errors="replace")


def get_version() -> str:
    """Return Tesseract's version, such as "5.5.0"."""
    return run_tesseract("--version").split()[1]


def validate_language(ocr_language: str) -> None:
    """Raise `SetupError` unless every code in `ocr_language`, such as "rus+eng", is installed."""
    installed_codes = [code for code in run_tesseract("--list-langs").splitlines()[1:] if code != "osd"]
    for code in ocr_language.split("+"):
        if code not in installed_codes:
            raise SetupError(
                f"--ocr-language {ocr_language}: Tesseract has no language pack {code!r}. Installed: "
                f"{', '.join(installed_codes)}. On Debian or Ubuntu, each pack is a package such as "
                "tesseract-ocr-rus"
            )
