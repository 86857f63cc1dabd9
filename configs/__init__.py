"""The built-in configs, found by name."""
