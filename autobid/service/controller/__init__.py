"""The controller role: from the journal to bids, reports and checkpoints."""
