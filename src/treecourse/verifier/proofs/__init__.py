"""Checking the proof in a case file. docs/proofs.md gives the format and the argument.

ranges.py      what arithmetic can give over ranges of values
formulas.py    the same for rules, formulas and a model's computed columns
variables.py   what the person can do, and at what cost
boxes.py       sets of plans, and which of them are empty
scores.py      the trees, and bounds on their score in a box
steps.py       the proof itself
"""
