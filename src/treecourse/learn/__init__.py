"""Models that leave people a way out, and the held-out figures that judge them."""
