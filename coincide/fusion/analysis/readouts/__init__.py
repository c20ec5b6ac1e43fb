"""What is computed from each row, and published with it."""
