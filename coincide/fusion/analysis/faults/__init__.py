"""Analytical redundancy: what each channel should read, judged from the others, and what follows when it does not.

It works on the readings themselves, in their own units, so it needs no model from the learner. Arrays of readings have
the shape (points, channels), with NaN for what is missing. Each part is a struct that holds all of its own state.
"""
