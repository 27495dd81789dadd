"""The compiled search, and nothing else. README.md beside this file is its guide."""
