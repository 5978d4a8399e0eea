"""The compiler for the time-multiplexed processor (`--arch folded`)."""
