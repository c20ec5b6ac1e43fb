"""Live protocols. A new one is a module here with a `Client` (see `source`), and its scheme in `config.live`."""
