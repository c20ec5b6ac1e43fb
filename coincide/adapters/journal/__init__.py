"""The journal: one SQLite file in `state_dir` that holds what happened, and what people did about it."""
