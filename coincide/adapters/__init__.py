"""The outside world: wire formats, live protocols, recordings, checkpoints and the journal."""
