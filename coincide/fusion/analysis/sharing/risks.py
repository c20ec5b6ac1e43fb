"""The nominal risk that a rig of unrelated sensors is ever called `shared`, and each test's part of it."""

RISK = 0.01

TOWERS_RISK = 0.4 * RISK
"""The towers' shift tests, over all pairs and all time."""
SCALES_RISK = 0.2 * RISK
"""The variables' tests in a stream, over all scales, directions and time."""
INTERIM_RISK = 0.1 * RISK
"""The tests of a stream's latest points as a whole, over all pairs, scales and time."""
RECORDING_RISK = RISK - TOWERS_RISK - SCALES_RISK - INTERIM_RISK
"""The one test of a finished recording, over all pairs and scales."""
