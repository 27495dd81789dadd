"""What a person can change, what it costs, and a plain checker of plans."""
