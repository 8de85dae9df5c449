"""What nodes start from beside their features: learned rows, and the labels of others."""
