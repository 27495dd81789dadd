"""Pages, plots and letters, made from plain data."""
