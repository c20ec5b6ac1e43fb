"""The towers, their losses, and the versions and spaces of the served model."""
