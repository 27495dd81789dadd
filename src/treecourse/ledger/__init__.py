"""Leaf values as coordinates: exact ledgers, comparators, plans copied from them, and reasons."""
