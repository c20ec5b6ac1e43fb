"""All that runs in the learner's process."""
