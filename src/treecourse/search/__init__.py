"""The exact search. `engine.Engine` is the way in, and docs/search.md gives the method."""
