"""What stands between a strategy's proposal and a published bid."""
