"""Where tuples wait, and where they are kept to learn from."""
