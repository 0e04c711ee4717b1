"""Spend curves from logs, the clicks-at-budget forecast and the click model."""
