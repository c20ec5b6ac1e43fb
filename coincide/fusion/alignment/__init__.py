"""From blocks of samples to coincident tuples: clocks, front ends, matching and windows. `Timeline` is the way in."""
