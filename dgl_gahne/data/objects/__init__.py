"""Graphs from Python objects: pandas frames, or a DGL graph."""
