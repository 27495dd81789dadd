"""Refitting copies of a model on resampled rows, to stand for its next retraining."""
