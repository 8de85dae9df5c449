"""What nodes start from beside their features: structure, learned rows, and others' labels."""
