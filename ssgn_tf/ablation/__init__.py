"""Ablation tables: their definitions, runs and results."""
