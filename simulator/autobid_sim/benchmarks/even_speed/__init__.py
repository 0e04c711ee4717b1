"""Every feature through each of its interfaces, at small, usual and ten times the usual size."""
