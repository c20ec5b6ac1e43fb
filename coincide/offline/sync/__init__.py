"""Puts whole recordings on one clock: `coincide sync`, `coincide.sync`, and replay's `offset_s = "auto"`."""
