"""Decide when text that the OCR could not read deserves a warning, and word that warning."""

# Stamps, handwriting and stains leave a few regions of an ordinary scan unread.
_MAX_WORDS_PER_UNREAD_REGION = 8


def has_much_unread_text(unread_region_count: int, word_count: int) -> bool:
    """Return whether so many regions are unread, relative to `word_count`, that a script may be missing."""
    return unread_region_count > 0 and word_count <= _MAX_WORDS_PER_UNREAD_REGION * unread_region_count


def format_unread_text_warning(first_name: str, file_count: int = 1) -> str:
    """Return the warning for `file_count` files with much unread text, of which one is `first_name`."""
    subject = first_name if file_count == 1 else f"{file_count:,} files, such as {first_name},"
    return f"much of the text in {subject} could not be read; for another script, pass --ocr-language"
