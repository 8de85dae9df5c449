"""Exact embeddings of every node, their export, and reading it back."""
