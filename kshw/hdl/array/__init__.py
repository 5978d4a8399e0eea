"""The adaptive array, with one cell's logic time-multiplexed over states in block RAM."""
