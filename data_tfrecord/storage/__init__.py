"""Atomic file output, versioned manifests and serialization."""
