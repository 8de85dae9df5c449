"""RelBench's tasks driver-dnf and driver-position, on the Formula 1 tables."""
