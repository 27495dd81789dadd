"""The exact search: what it is asked, how its tables are laid out, and what runs it."""
