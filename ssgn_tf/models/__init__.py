"""One package per model, and the base classes that they share."""
