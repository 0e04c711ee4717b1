"""`autobid bench latency`: how long bids take to become searchable, beside two rivals."""
