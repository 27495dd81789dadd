"""Preprocessing steps, folded back into splits on the raw columns."""
