"""Data generation, packaging and evaluation of the shipped model."""
