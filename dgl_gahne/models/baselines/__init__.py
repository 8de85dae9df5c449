"""The networks that GAHNE is compared with."""
