"""The daemon's roles, written against the ports."""
