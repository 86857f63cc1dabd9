"""Runs OCR in the background while TensorFlow and a model load."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from data_tfrecord.extractors.image_decoding import count_pages
from ssgn_tf.pipeline.input_reader import InputReader


@contextmanager
def prefetch_pages(
    paths: Iterable[Path], *, page: int | None = None, ocr_language: str | None = None
) -> Iterator[None]:
    """Read the words of one page of each of `paths` in a background thread, while the block runs.

    A pipeline whose model requires only words finds the results in the shared cache. Errors are discarded,
    because the pipeline's own read raises them again.

    Args:
        paths: Images and PDFs.
        page: The page to read, from 1. The default is the first.
        ocr_language: The language of the text in the images.
    """

    def read_page(path: Path) -> None:
        first_page = 1 if page is None and count_pages(path) > 1 else page
        InputReader(ocr_language=ocr_language).read_pages(path, page=first_page)

    executor = ThreadPoolExecutor(1)
    try:
        for path in paths:
            executor.submit(read_page, path)
        yield
    finally:
        executor.shutdown(cancel_futures=True)
