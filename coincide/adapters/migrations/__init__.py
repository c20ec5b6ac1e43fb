"""One module for each released version of a stored format, which takes its contents to the next version."""
