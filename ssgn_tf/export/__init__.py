"""Serving signatures and SavedModel export."""
