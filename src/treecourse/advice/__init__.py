"""Checked answers from the search, and the further questions that are built on them."""
