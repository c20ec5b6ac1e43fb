"""Analytical redundancy: what each channel should read, and which channels do not.

Everything here works on a table of readings of shape (points, channels), with NaN for what is absent. There are four
points in a least lag, which on a slow rig is every row. `watch.py` shows how the parts fit together.
"""
