"""Optimizers, losses, the train step, calibration and weight transfer."""
