"""The time-multiplexed processor (`--arch folded`)."""
