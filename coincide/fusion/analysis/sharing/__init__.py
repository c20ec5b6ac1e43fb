"""What the sensors share, and whether that deserves trust. All of it is judged on data that no model has seen.

Durations are counted in least lags ("lags"), the rig's own unit of time. What is known of each tower is an array of
shape (towers, ...), and what is known of each pair is a symmetric one of shape (towers, towers, ...). These *tables*
all start as zeros, so the monitor saves, restores and remaps them without knowing what they mean.
"""
