"""Checking a saved case without a model.

Nothing here is shared with the code that writes cases, on purpose: one fault cannot sit on both
sides. The sums, the rules and the costs are all worked out a second time, in plain Python.
"""
