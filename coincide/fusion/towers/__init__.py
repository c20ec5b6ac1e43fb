"""The towers, their training, the replay buffer, and the versions and spaces of the served model."""
