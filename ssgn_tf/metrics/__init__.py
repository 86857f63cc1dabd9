"""Answer metrics, and the reports that aggregate them."""
