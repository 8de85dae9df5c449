"""Guessing a graph from a database or a folder of tables, for `gahne init`."""
