"""The training loop behind `ssgn train`: data, callbacks, resumption and distribution."""
