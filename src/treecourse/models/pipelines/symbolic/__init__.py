"""Running a step on stand-ins for its columns, to learn the formulas of its outputs."""
