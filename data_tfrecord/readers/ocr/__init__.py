"""Readers for the output files of OCR programs and services."""
