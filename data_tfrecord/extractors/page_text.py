"""The result of reading a page, by OCR or from a PDF's text layer."""

from dataclasses import dataclass

from data_tfrecord.example import Regions


@dataclass(frozen=True)
class PageText:
    """The words of a page.

    Attributes:
        words: The words, with boxes on the input image, regardless of `rotation`.
        rotation: The clockwise angle of the page's text: 0, 90, 180 or 270 degrees.
        unread_region_count: The number of detected lines that were not recognized, wholly or in part.
            Lines of one or two glyphs are not counted.
        source: The name of the program that produced the words.
    """

    words: Regions
    rotation: int = 0
    unread_region_count: int = 0
    source: str = ""
