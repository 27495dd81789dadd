"""Refitting the user's own XGBoost or LightGBM model so that it leaves people a way out."""
