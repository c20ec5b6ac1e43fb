"""The commands that work on recordings: replay, align, fit, inspect and the report."""
