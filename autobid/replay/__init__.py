"""Bidding through historical logs, and the scores of the result."""
