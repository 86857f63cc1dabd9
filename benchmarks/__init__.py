"""Speed and accuracy benchmarks. docs/speed.md describes the method."""
