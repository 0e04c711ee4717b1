"""The ledger and the control law, on arrays. Nothing here reads a clock or does I/O."""
