"""Extracts named fields from many files into one table, as `ssgn extract` does."""

DEFAULT_REVIEW_THRESHOLD = 0.9
