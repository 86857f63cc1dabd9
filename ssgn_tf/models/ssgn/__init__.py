"""SSGN (Zhou et al. 2023): sparse spatial graphs over objects and OCR words."""
