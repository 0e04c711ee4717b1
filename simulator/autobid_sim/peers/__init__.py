"""Published pacing strategies, for autobid to be measured against."""
