"""SSGN's string processing, written in TensorFlow graph ops."""
