"""Layers and tensor operations that both models use, written in `keras.ops` and `backend`."""
