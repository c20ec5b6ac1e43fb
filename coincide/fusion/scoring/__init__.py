"""From tuples to rows: the Scorer, the snapshot that it reads, and the frames that it logs."""
