"""Loading, validation and versioning of SavedModels."""
