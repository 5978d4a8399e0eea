"""A small streaming CNN, and a floating-point baseline for the host."""
