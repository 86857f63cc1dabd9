"""Graph VQA's layers, written in `keras.ops`."""
