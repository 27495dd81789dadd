"""A synthetic loan book with a model and an action file, to try everything on."""
