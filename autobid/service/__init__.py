"""The daemon's roles, written against the ports in ports.py."""
