"""Portfolio figures: who has a way out, for whom it differs, and how good advice is."""
