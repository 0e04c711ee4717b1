"""Autobid's own strategy: the bid that spends the rest of a budget evenly."""
