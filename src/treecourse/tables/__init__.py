"""Users' tables: reading them as they are saved, encoding them for a model, writing results."""
