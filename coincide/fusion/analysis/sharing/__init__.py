"""Whether the embedding deserves trust, judged on tuples that the model has not seen. NumPy only.

Durations are counted in least lags ("lags"), the rig's own unit of time. What is known of each sensor is an array of
shape (sensors,), and what is known of each pair is a symmetric one of shape (sensors, sensors, ...). These *tables*
all start as zeros, so the monitor saves, restores and clears them without knowing what they mean.
"""
