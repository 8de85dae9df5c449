"""Sparse products and tuned kernels. They know nothing of graphs."""
