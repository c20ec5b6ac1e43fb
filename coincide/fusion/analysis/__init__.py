"""All that is learned from the frames, away from the rows: what is shared, what is at fault, and the read-outs."""
