"""Leaf values as coordinates: scores, exact ledgers, comparators and reasons."""
