"""The decision: imported models, tied to the reference's columns and to a desired class."""
