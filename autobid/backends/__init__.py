"""Implementations of the service's ports: the real servers and the embedded default."""
