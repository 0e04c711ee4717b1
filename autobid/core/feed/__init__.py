"""How far the event feed can be believed: how late events come, and which are overdue."""
