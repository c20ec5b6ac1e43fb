"""The statistics that several parts need, one of each. NumPy only."""
