"""Training of the adaptive array, a frame classifier that keeps adapting at run time."""
