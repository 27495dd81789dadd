"""Users' tables: reading them as they are saved, encoding them for a model, writing results."""

from treecourse.tables.reading import read_table

__all__ = ["read_table"]
