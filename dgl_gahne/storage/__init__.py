"""Files that appear whole, locks, the run's folder and every stored format."""
