"""From users' tables to results: chunks, checkpoints, Dask and progress."""
