"""What is on offer: spend curves, traffic, and whether the feed can be believed."""
