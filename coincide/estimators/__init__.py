"""The Python interface, and fitting on data that is all at hand."""
