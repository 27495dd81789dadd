"""Checking the proof in a case file. docs/proofs.md gives the format and the argument.

The proof: `steps` walks it, `scores` bounds the trees in a box, and `verdicts` decides single rows.
The plans: `variables` lists what the person can do, and `boxes` finds a set of plans to be empty.
The rules: `demands`, `formulas` and `ranges` work them out over ranges of values.
"""
