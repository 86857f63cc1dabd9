"""HTML reports on models and datasets, and the page of `ssgn ui`."""
