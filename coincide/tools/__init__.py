"""The machinery of the smaller commands: bench, history, init, inspect --listen, play and tail."""
