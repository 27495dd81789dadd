"""Exact, actionable recourse for tree models."""
