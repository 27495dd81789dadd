"""Writing case files, and replaying them against a model."""
