"""Graph VQA (Teney et al. 2017): graphs over a parsed question and a scene."""
