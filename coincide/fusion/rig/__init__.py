"""Which sensors, channels and towers the rig has, and the one way in which that changes."""
