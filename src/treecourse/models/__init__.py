"""Importers: from a fitted model or its file to forests over the raw columns.

Each importer gives a `Model`. `loading` ties models to the reference and the desired class, and
gives a `Decision`.
"""
