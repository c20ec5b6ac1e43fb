"""What the daemon remembers for its operators: the journal's thread, the alarms' states, values and notices."""
