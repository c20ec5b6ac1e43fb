"""The read-outs, which answer the user's own questions in every row: references, labels and marks."""
