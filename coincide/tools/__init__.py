"""The machinery of the smaller commands: bench, init, inspect --listen, play and tail."""
