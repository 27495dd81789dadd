"""Checking the proof in a case file. docs/proofs.md gives the format and the argument.

The argument is in four files, to read in this order: `steps` walks the proof, `boxes` splits sets
of plans, `scores` bounds the trees in a box, and `verdicts` decides single rows.

The others turn the action file and the policy into a `PlanSpace`. To be sound, they need only
leave out no allowed plan, overstate no cost, and be exact for a single row. `spaces` puts it
together, `variables` lists the moves, and `demands`, `formulas` and `ranges` work out the rules
over ranges of values.
"""
