"""SSGN's layers, written in `keras.ops`."""
