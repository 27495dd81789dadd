"""Plans copied from real accepted applicants (COACH)."""
