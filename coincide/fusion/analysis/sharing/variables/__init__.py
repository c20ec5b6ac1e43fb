"""The variables that the sensors share, at every time scale: found, proven on unseen data, named and ordered."""
