"""Checking a saved audit: its figures from its outcomes, and its folder's files against both."""
