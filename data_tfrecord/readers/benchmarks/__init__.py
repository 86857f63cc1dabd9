"""Readers for the files of public benchmarks."""
