"""The KS method: models whose structure is evolved. See docs/reference/training.md."""
