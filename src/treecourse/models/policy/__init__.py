"""What the lender does with a score: the scale, cutoffs, knock-outs and protected features."""
