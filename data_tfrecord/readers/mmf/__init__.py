"""Readers for MMF's annotation, feature and vocabulary files."""
