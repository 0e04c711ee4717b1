"""Simulated advertisers and ad reports, and the rival models that forecasts are compared with."""
