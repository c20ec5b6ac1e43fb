"""The machinery of the smaller commands: bench, fit, init, inspect, play and tail."""
