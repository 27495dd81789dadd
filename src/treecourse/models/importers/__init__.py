"""One importer per library, from a fitted object or its file to an `ImportedModel`."""
