"""Every model: GAHNE, the baseline networks, and the shallow methods that have no network."""
